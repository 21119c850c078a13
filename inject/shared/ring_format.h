// The ring file: the versioned contract between the shim, which writes it, and the tool.
//
// It is plain data in the host's byte order. The shim never waits for a reader, so a record that
// can be rewritten carries a stamp or a version, and a reader accepts it only if that was valid and
// equal before and after its copy. Times are nanoseconds on CLOCK_MONOTONIC.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace ddpdiag::ring {

inline constexpr std::uint64_t magic = 0x676e69722d706464;  // "ddp-ring"
// Version 1 ends after File::calls, and has padding in place of Operation::flags, Wait::entering
// and Header::silent_backward. Version 3 ends after File::splits. No release wrote version 2.
inline constexpr std::uint32_t version = 4;

// A ring is `<pid>.ring`. One whose pid was taken over is renamed `<pid>-<time>.ring`. A process
// that could not make its ring leaves the empty file `<pid>.failed-<errno>`.
inline constexpr const char* suffix = ".ring";
inline constexpr const char* failure_infix = ".failed-";

inline constexpr std::uint32_t call_capacity = 1 << 15;
inline constexpr std::uint32_t frame_capacity = 1 << 15;
inline constexpr std::uint32_t text_capacity = 1 << 18;
inline constexpr std::uint32_t group_capacity = 512;
inline constexpr std::uint32_t count_capacity = 2048;
inline constexpr std::uint32_t thread_capacity = 128;
inline constexpr std::uint32_t model_capacity = 64;
inline constexpr std::uint32_t fork_capacity = 64;
inline constexpr std::uint32_t lane_capacity = 32;
inline constexpr std::uint32_t stderr_capacity = 16 << 10;
inline constexpr std::uint32_t site_wait_capacity = 256;
inline constexpr std::uint32_t split_capacity = 256;
inline constexpr std::uint32_t split_word_capacity = 1 << 16;
inline constexpr std::uint32_t secret_capacity = 4096;

// The index of a stack's innermost Frame. 0 is no site.
using Site = std::uint32_t;

// Stacks form a tree, so that they share their outer frames. A parent precedes its children.
struct Frame {
  Site parent;
  std::uint32_t file;  // Offsets into File::text.
  std::uint32_t
      function;  // 0 for a native frame: `file` is its library and `line` an address in it.
  std::uint32_t line;
};

enum class Kind : std::uint8_t {
  unknown,
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  gather,
  scatter,
  reduce_scatter,
  all_to_all,
  barrier,
  monitored_barrier,
  send,
  recv,
};

constexpr bool is_transfer(Kind kind) { return kind == Kind::send || kind == Kind::recv; }

enum CallFlag : std::uint8_t {
  timed = 1 << 0,  // It has a timeout of its own, or its group a short one.
  // PyTorch's classic NCCL class chooses a transfer's communicator, and may have to make it first.
  on_group_communicator = 1 << 1,
  on_pair_communicator = 1 << 2,
  makes_communicator = 1 << 3,
  ragged = 1 << 4,  // Its size may differ from peer to peer.
  shaped = 1 << 5,  // It has neither tag nor step, and holds a packed shape in their place.
};

// Negative fields are unknown or do not apply.
struct Operation {
  std::int64_t count = -1;
  std::int32_t peer = -1;
  Kind kind = Kind::unknown;
  std::int8_t type = -1;       // A c10::ScalarType.
  std::int8_t reduction = -1;  // A c10d::ReduceOp.
  std::uint8_t flags = 0;      // CallFlags.
};

// `withdrawn`: the call was refused or captured in a graph, and gave its number back.
enum class State : std::uint8_t { empty, writing, pending, finished, failed, withdrawn };

// Calls are numbered from 1. Call n is in slot n % call_capacity.
constexpr std::uint64_t make_stamp(std::uint64_t number, State state) {
  return number << 8 | static_cast<std::uint8_t>(state);
}
constexpr std::uint64_t number_of(std::uint64_t stamp) { return stamp >> 8; }
constexpr State state_of(std::uint64_t stamp) { return static_cast<State>(stamp & 0xff); }

// A lane is a CUDA stream with unfinished NCCL work, and a ticket numbers a launch. This word is
// written after the rest of its slot, so `lap` shows that it belongs to the slot's current call.
struct Launch {
  std::uint64_t ticket : 36;
  std::uint64_t after : 14;  // How far back the ticket is that it needs from another lane, or 0.
  std::uint64_t lane : 6;
  std::uint64_t lap : 8;
};

constexpr std::uint8_t lap_of(std::uint64_t number) { return (number / call_capacity) & 0xff; }

struct alignas(64) Call {
  std::uint64_t stamp;
  std::uint64_t launch;  // A Launch.
  std::uint64_t time;
  std::uint64_t seq;
  Operation op;
  Site site;
  std::int32_t tid;
  std::int32_t tag_or_step;
  std::uint16_t group;  // An index into File::groups.
  std::uint16_t model;
};
static_assert(sizeof(Call) == 64 && sizeof(Launch) == 8);

constexpr std::int32_t tag_or_step_of(const Call& call) {
  return (call.op.flags & shaped) != 0 ? 0 : call.tag_or_step;
}

// In seconds, for the call in the slot of the same index.
struct Timing {
  float duration;  // 0 until it is seen to finish.
  float waited;
};

// The elements that a ragged call sends to each of `size` ranks, then those that it expects from
// each, are the words from `first_word` on. Word n is at n % split_word_capacity.
struct Split {
  std::uint64_t call;  // 0 while it is rewritten.
  std::uint64_t first_word;
  std::uint64_t size;
};

struct Splits {
  std::uint64_t count;
  std::uint64_t word_count;
  Split entries[split_capacity];
  std::int32_t words[split_word_capacity];
};

// The totals of the program's thread up to a moment.
struct PaceMark {
  std::uint64_t time;  // 0 while it is rewritten.
  std::uint64_t waited;
  std::uint64_t on_gpu;  // Waits for a GPU that had no NCCL call to finish.
  std::uint64_t gpu_waits;
  std::uint64_t calls;
  std::uint64_t steps;
};

struct SiteWait {
  Site site;
  std::uint32_t count;
  std::uint64_t waited;
};

// Each level holds marks twice as far apart as the one before, so together they span 52 days.
inline constexpr std::uint32_t mark_levels = 20;
inline constexpr std::uint32_t marks_per_level = 32;
inline constexpr std::uint32_t mark_interval_bits = 28;  // About a quarter of a second.

// The program's thread is the last one that ran backward(), or else the first that made a call.
struct alignas(64) Pace {
  std::int32_t tid;
  bool is_waiting;
  std::uint64_t next_mark_at;
  PaceMark latest;
  PaceMark first;
  PaceMark marks[mark_levels][marks_per_level];
  SiteWait site_waits[site_wait_capacity];
};

// Intervals of collectives grow by a quarter of a power of two, so they never have to be merged.
inline constexpr std::uint32_t interval_count = 128;

constexpr std::uint32_t interval_of(std::uint64_t seq) {
  if (seq < 8) return static_cast<std::uint32_t>(seq);
  const int shift = static_cast<int>(std::bit_width(seq)) - 3;
  const std::uint64_t index = 4 * static_cast<std::uint64_t>(shift) + (seq >> shift);
  return index < interval_count ? static_cast<std::uint32_t>(index) : interval_count - 1;
}

constexpr std::uint64_t last_seq_of(std::uint32_t interval) {
  if (interval < 8) return interval;
  return (static_cast<std::uint64_t>(interval % 4 + 5) << (interval / 4 - 1)) - 1;
}

enum class Backend : std::uint8_t { gloo, nccl };
enum class GroupState : std::uint8_t { empty, writing, creating, ready, closed, failed };

// The ranks first, first + stride, ... : `count` of them.
struct RankRun {
  std::int32_t first;
  std::int32_t stride;
  std::int32_t count;
};

// A c10d backend, or an NCCL communicator used without c10d. The slot of a closed one is reused.
struct Group {
  std::uint32_t serial;  // From 1, in order of creation. 0 while the slot is rewritten.
  GroupState state;
  Backend backend;
  bool is_world;
  std::uint8_t run_count;  // 0 when the members are unknown.
  char name[64];
  char description[48];
  RankRun runs[16];
  std::int32_t ordinal;
  std::int32_t size;
  std::int32_t group_rank;
  Site site;
  std::uint64_t created_at;
  std::uint64_t first_call;  // Earlier calls that name this slot belong to a previous group.
  std::uint64_t collective_count;
  std::uint32_t model_count;
  std::uint32_t interval_hashes[interval_count];  // Sums, so that threads can add in any order.
  std::uint32_t timeout;  // Of its latest timed call, in milliseconds. 0 when unknown.
};

// Where the members of the group in the slot of the same index met.
struct Venue {
  std::uint32_t group_serial;  // Another group's, or 0, where that is not known.
  std::uint32_t prefix;        // See store_prefix.h.
  std::int32_t port;           // 0 for a FileStore.
  bool is_server;
  char host[115];  // Or the end of a FileStore's path.
};

// How often one site made a collective, or one channel a transfer.
struct Count {
  std::uint64_t key;
  std::uint32_t group_serial;
  Site site;
  std::int32_t peer;
  std::int32_t tag;
  Kind kind;
  std::uint64_t count;
  std::uint64_t first_seq;
  std::uint64_t last_seq;
};

enum class WaitKind : std::uint8_t {
  none,
  call,       // For Wait::call.
  gradients,  // For DDP's calls from Wait::call on.
  device,     // For Wait::tickets.
  backward,
  store_connect,
  store_key,
  create,
  close,
  batch,  // For the thread's calls from Wait::call on, which NCCL has yet to launch.
};

constexpr std::uint32_t as_timeout(std::int64_t milliseconds) {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(milliseconds, 0, UINT32_MAX));
}

struct Wait {
  WaitKind kind = WaitKind::none;
  bool timed = false;
  bool entering = false;  // The thread is still making the call, and may return before it finishes.
  std::uint32_t group_serial = 0;
  Site site = 0;
  std::uint32_t timeout = 0;  // Of a timed wait, in milliseconds. From version 4.
  std::uint64_t call = 0;
  std::uint64_t since = 0;
  std::uint64_t tickets[4] = {};
};

struct Thread {
  std::int32_t tid;       // 0 for a free slot.
  std::uint32_t version;  // Odd while `wait` is rewritten.
  bool communicates;
  Wait wait;
  char detail[96];  // The function of a device wait, or a store wait's address or key.
};

struct MissedSteps {
  std::uint32_t count;
  std::uint32_t first_step;
  Site site;
};

struct Model {
  std::uint32_t group_serial;  // 0 until its group is known.
  std::uint32_t ordinal;
  Site site;
  std::uint32_t steps;
  MissedSteps skipped_backward;
  MissedSteps unreduced;
  std::uint32_t bucket_count;
  std::uint32_t reduced_buckets;
  char unused_parameters[512];  // One name a line.
};

struct Store {
  std::uint64_t time;  // 0 when there is none.
  char host[256];
  std::int32_t port;
  std::int32_t rank;
  std::int32_t world_size;
  Site site;
  bool is_server;
  bool connected;
};

enum Live : std::uint32_t { gloo_live = 1, nccl_live = 2, cuda_live = 4 };

struct Fork {
  std::int32_t child_pid;
  Site site;
  std::uint32_t live;
};

struct Incident {
  std::uint64_t time;  // 0 when there is none.
  char function[48];
  char message[128];
  std::int32_t code;
  Site site;
};

// The process's own call to exit, its wait status as its parent saw it, or a signal sent to it.
struct LifeEvent {
  std::uint64_t time;  // 0 when it has not happened.
  std::int32_t value;
  std::int32_t by_pid;
};

// The calls of backward() that made no call, and the latest of them.
struct SilentBackward {
  std::uint32_t count;
  Site site;
};

enum Flag : std::uint32_t {
  forked = 1 << 0,
  replaced_by_exec = 1 << 1,
  // What was not recorded.
  sites_full = 1 << 2,
  groups_full = 1 << 3,
  counts_full = 1 << 4,
  graphs_full = 1 << 5,
  unknown_python = 1 << 6,
  unknown_group = 1 << 7,
  unknown_nccl_communicator = 1 << 8,
  lanes_full = 1 << 9,
  plugin_misses_graphs = 1 << 10,
  handles_alarm = 1 << 11,  // It has a handler for SIGALRM, which gVisor's /proc does not show.
};

struct Header {
  std::uint64_t magic;  // Written last.
  std::uint32_t version;
  std::uint32_t flags;
  std::int32_t pid;
  std::int32_t parent_pid;
  std::uint64_t pid_namespace;
  std::uint64_t start_ticks;
  std::uint64_t started_at;
  LifeEvent exited;
  LifeEvent reaped;
  LifeEvent signalled;
  Store store;
  Incident inherited_use;
  Incident device_error;
  std::int32_t cuda_device;  // -1 before CUDA's first use.
  std::uint32_t frame_count;
  std::uint32_t text_size;
  std::uint32_t group_count;
  std::uint32_t fork_count;
  std::uint64_t stderr_size;
  SilentBackward silent_backward;

  alignas(64) std::uint64_t call_count;
  std::uint64_t nccl_calls;
  std::uint64_t progress_at;
  std::uint64_t finished_tickets[lane_capacity];
};

static_assert(offsetof(Header, call_count) == 832);

// See ring_checks.h. 0 where a record has none.
using Check = std::uint16_t;

struct Checks {
  Check identity;
  Check environment;
  Check store;
  Check groups[group_capacity];
  Check frames[frame_capacity];
  Check calls[call_capacity];
};

struct File {
  Header header;
  Thread threads[thread_capacity];
  char command[2048];  // Like /proc/PID/cmdline.
  char directory[1024];
  char environment[4096];  // Like /proc/PID/environ, for the allow-list.
  char stderr_tail[stderr_capacity];
  Fork forks[fork_capacity];
  Model models[model_capacity];
  Count site_counts[count_capacity];
  Count channels[count_capacity];
  Group groups[group_capacity];
  char text[text_capacity];
  Frame frames[frame_capacity];
  Call calls[call_capacity];
  Timing timings[call_capacity];
  Pace pace;
  Splits splits;
  std::uint64_t secrets[secret_capacity];  // A set of SecretPrints, with 0 in its free places.
  std::uint64_t network;  // A hash of the kernel's boot id and the network namespace. 0 if unknown.
  Venue venues[group_capacity];
  Checks checks;
};

}  // namespace ddpdiag::ring
