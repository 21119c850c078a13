// What one process communicated: from its ring, or from PyTorch's Flight Recorder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/rank_set.h"
#include "analyzers/model/rare.h"
#include "analyzers/model/stack.h"

namespace ddpdiag {

// A duration, or a moment on the monotonic clock of the snapshot's host. Moments of different
// hosts are never compared.
using Seconds = double;

// An index into Trace::sites. Site 0 is the empty stack: the call site is unknown.
using SiteId = std::uint32_t;

enum class OpKind : std::uint8_t {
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

constexpr bool is_transfer(OpKind kind) { return kind == OpKind::send || kind == OpKind::recv; }

// The values are those of c10::ScalarType, which also has types that are not named here.
enum class DataType : std::int8_t {
  unknown = -1,
  uint8 = 0,
  int8 = 1,
  int16 = 2,
  int32 = 3,
  int64 = 4,
  float16 = 5,
  float32 = 6,
  float64 = 7,
  complex64 = 9,
  complex128 = 10,
  boolean = 11,
  bfloat16 = 15,
  float8_e5m2 = 23,
  float8_e4m3fn = 24,
  uint32 = 28,
  uint64 = 29,
};

// The values are those of c10d::ReduceOp.
enum class Reduction : std::int8_t {
  unknown = -1,
  sum,
  avg,
  product,
  min,
  max,
  band,
  bor,
  bxor,
  premul_sum,
};

// What the ranks of a collective must agree on. Unknown and negative fields match anything.
struct Operation {
  OpKind kind = OpKind::unknown;
  DataType type = DataType::unknown;
  Reduction reduction = Reduction::unknown;
  // Elements: of the whole output for all_gather, of the whole input for reduce_scatter and
  // all_to_all, otherwise of one rank's tensor. -1 where ranks may differ (all_to_all with splits).
  std::int64_t count = -1;
  int peer = -1;  // The root, or the other end of a send or receive, as a group rank.
  // Of the tensor that the rank passed, packed as in shape.h. 0 if unknown. Ranks need not agree.
  std::uint32_t shape = 0;

  bool operator==(const Operation&) const = default;
};

enum class CallState : std::uint8_t {
  pending,  // Not seen to finish. On a GPU that does not prove it unfinished.
  finished,
  failed,
};

// Where a call stands in its process's CUDA streams. Calls launched together share a ticket.
struct Launch {
  std::uint32_t ticket = 0;  // Rises with each launch; 0 when no NCCL call was seen.
  std::uint32_t after = 0;   // The latest ticket of another stream that must finish first.
  std::uint8_t stream = 0;

  bool operator==(const Launch&) const = default;
};

// Which NCCL communicator a transfer uses, where its backend has several for one group.
enum class CallRoute : std::uint8_t {
  unknown,
  group,
  new_group,  // The group's, which the call is making. That needs every member.
  pair,       // One for these two ranks alone.
};

struct Call {
  // From 1: a collective's position in its communicator, or a transfer's in its Channel (0 if
  // lost).
  std::uint64_t seq = 0;
  std::uint64_t order = 0;  // Rises with each call of the process, and identifies it.
  Operation op;
  int tag = 0;
  SiteId site = 0;
  int model = 0;           // Model::ordinal of the DDP instance that made it, or 0.
  std::uint32_t step = 0;  // With a model: the step, from 1, that the call belongs to.
  CallState state = CallState::pending;
  bool timed = false;  // It times out sooner than by default, which its caller may handle.
  CallRoute route = CallRoute::unknown;
  bool ragged = false;  // Its size may differ from peer to peer: see Trace::splits.
  Launch launch;

  bool operator==(const Call&) const = default;
};

// What differs between ranks that make the same calls, and so is kept apart from them.
struct CallStart {
  std::uint64_t order = 0;
  Seconds time = 0;
  int thread = 0;
  Seconds duration = 0;  // Until it was seen to finish; 0 if it was not.
  Seconds waited = 0;    // How long the program stood still for it.

  bool operator==(const CallStart&) const = default;
};

// The elements that a ragged call sends to each group rank and expects from it. -1 where unknown.
struct Split {
  std::uint64_t order = 0;
  std::vector<int> sent;
  std::vector<int> expected;
};

// The totals of a process up to one moment. Differences between marks give its pace.
struct PaceMark {
  Seconds time = 0;
  Seconds waited = 0;  // For communication, or for a GPU that had some to finish.
  // For a GPU that had no communication to finish, and how often. Not part of `waited`.
  Seconds on_gpu = 0;
  std::uint64_t gpu_waits = 0;
  std::uint64_t calls = 0;
  // An optimizer's steps, or without one the backward passes that synchronise.
  std::uint64_t steps = 0;
};

// All that the program waited for the calls of one site.
struct SiteWait {
  SiteId site = 0;
  std::uint64_t count = 0;
  Seconds waited = 0;
};

// How often a call site was used in a communicator, over the whole life of the process.
struct SiteCount {
  SiteId site = 0;
  OpKind kind = OpKind::unknown;
  std::uint64_t count = 0;
  std::uint64_t first_seq = 0;
  std::uint64_t last_seq = 0;

  bool operator==(const SiteCount&) const = default;
};

// How many sends to, or receives from, one peer were made with one tag.
struct Channel {
  OpKind kind = OpKind::unknown;
  int peer = -1;
  int tag = 0;
  std::uint64_t count = 0;

  bool operator==(const Channel&) const = default;
};

// A hash of the operations of collectives 1 to `seq`.
struct Checkpoint {
  std::uint64_t seq = 0;
  std::uint64_t hash = 0;

  bool operator==(const Checkpoint&) const = default;
};

enum class CommunicatorState : std::uint8_t { creating, ready, closed, failed };

// Where the members of a c10d group met: a store, and the prefix of their keys in it.
struct Venue {
  std::string host;  // As this process spells it. Or a FileStore's path, with port 0.
  int port = 0;
  std::uint32_t prefix = 0;  // A hash.
};

// One process's end of a c10d group's backend, or of an NCCL communicator used without c10d.
// job/groups.h says which ends belong together.
struct Communicator {
  std::string name;       // c10d's group name ("0" is the default group), or NCCL's lineage in hex.
  std::string backend;    // "gloo", "nccl".
  int ordinal = 0;        // How many such communicators the process had made before.
  bool is_world = false;  // A default group: its group ranks are what get_rank() gives.
  int size = 0;           // 0 when unknown.
  int group_rank = -1;
  SharedList<Rank> members;  // By group rank, as ranks of its world. Empty if it has no list.
  CommunicatorState state = CommunicatorState::ready;
  SiteId site = 0;  // Where it was created.
  Seconds created_at = 0;
  std::string description;  // c10d's group_desc: "mesh_tp" for a DeviceMesh's dimension.
  Rare<Venue> venue;        // Only without a list of members.
  Seconds timeout = 0;      // Of its latest timed call. 0 when unknown.

  std::uint64_t collective_count = 0;  // All that were ever made; `collectives` holds the latest.
  std::uint64_t last_finished = 0;     // By a dump's status, even if it lists no such call.
  SharedList<Call> collectives;        // By seq.
  SharedList<Call> transfers;          // Sends and receives, by order.
  SharedList<SiteCount> site_counts;
  SharedList<Channel> channels;
  SharedList<Checkpoint> checkpoints;
};

// Something that was not done in a step, and the first time it did so.
struct MissedSteps {
  std::uint32_t count = 0;
  std::uint32_t first_step = 0;
  SiteId site = 0;
};

// A DistributedDataParallel instance.
struct Model {
  int communicator = -1;    // An index into Trace::communicators.
  int ordinal = 0;          // From 1, among the models of that communicator.
  SiteId site = 0;          // Where it was built.
  std::uint32_t steps = 0;  // Synchronising backward passes that were begun.
  // A synchronising forward, at `site`, was followed by another forward.
  MissedSteps skipped_backward;
  MissedSteps unreduced;  // A backward, at `site`, returned and left buckets unreduced.
  int bucket_count = 0;
  int first_unreduced_bucket = 0;
  std::vector<std::string> unused_parameters;
};

// The store that the process meets its peers through.
struct Store {
  std::string host;  // Or a FileStore's path, with port 0.
  int port = 0;
  bool is_server = false;
  bool connected = false;
  Rank rank = -1;  // As given to init_process_group; -1 for a store made in another way.
  int world_size = 0;
  SiteId site = 0;
  Seconds time = 0;
};

struct Fork {
  int child_pid = 0;
  SiteId site = 0;
  std::vector<std::string> live;  // Which of "Gloo", "NCCL" and "CUDA" had started.
};

// A call that returned an error, or that a forked child made on what it inherited.
struct Incident {
  std::string function;  // "all_reduce", "cudaStreamSynchronize".
  int code = 0;          // Its cudaError_t or ncclResult_t.
  std::string message;
  SiteId site = 0;
  Seconds time = 0;
};

enum class TraceSource : std::uint8_t { none, shim, flight_recorder, log };

struct Trace {
  TraceSource source = TraceSource::none;
  SharedList<Stack> sites{Stack{}};
  std::vector<Communicator> communicators;  // In order of creation.
  bool lacks_groups = false;      // Some that it made were not recorded, or are no longer.
  bool lacks_nccl_calls = false;  // Some went unrecorded, so its counts may be too low.
  std::uint64_t network = 0;      // Equal for processes that share loopback. 0 if unknown.
  std::vector<CallStart> starts;  // By order. In a large job, only of the calls that matter most.
  std::vector<Model> models;
  // Calls of backward() that made no call. `site` is the latest one's.
  MissedSteps silent_backward;
  std::optional<Store> store;
  std::vector<Fork> forks;       // The latest ones.
  Rare<Incident> inherited_use;  // The first one.
  Rare<Incident> device_error;   // The first that ruined its context, else the latest.
  std::optional<int> cuda_device;
  std::uint64_t nccl_calls = 0;  // Collectives and transfers seen in NCCL's own API.
  std::vector<Split> splits;     // By order: of the ragged calls that matter most.
  std::vector<PaceMark> marks;   // By time, from the first call on, and closer towards the end.
  std::vector<SiteWait> site_waits;
  bool has_gpu_times = false;  // Durations were timed by the GPU itself.

  [[nodiscard]] const Stack& site(SiteId id) const { return sites[id < sites.size() ? id : 0]; }
  // All zeroes when it is not known.
  [[nodiscard]] CallStart start_of(const Call& call) const;
};

// How many starts or marks a rank keeps, so that those of all ranks stay within a few hundred
// megabytes. Nothing in a small job, whose ranks keep all.
std::optional<std::size_t> times_to_keep(const Trace& trace);

// Keeps only the starts of unfinished calls, of each communicator's first, of each thread's last
// and of the latest few, and fewer marks, if the job is so large that the rest would outweigh
// everything else.
void forget_old_starts(Trace& trace);

}  // namespace ddpdiag
