// Everything seen of one host at one moment, as plain data. All analysis starts here.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/model_place.h"
#include "analyzers/model/nccl_state.h"
#include "analyzers/model/profile.h"
#include "analyzers/model/sources.h"
#include "analyzers/model/statement.h"
#include "analyzers/model/trace.h"

namespace ddpdiag {

enum class WaitKind : std::uint8_t {
  calls,          // Until the calls in Wait::calls finish.
  device,         // In a blocking CUDA or NCCL function, behind the calls in Wait::calls.
  backward,       // In backward(), which may be computing or waiting for an autograd thread.
  store_connect,  // In the store's constructor.
  store_key,      // Until a key is set in the store.
  create,         // Until the other members create Wait::communicator.
  close,          // Destroying Wait::communicator.
};

// A blocking call that the shim saw a thread enter and not leave.
struct Wait {
  WaitKind kind = WaitKind::calls;
  std::vector<std::uint64_t> calls;  // By Call::order.
  int communicator = -1;             // An index into Trace::communicators.
  std::string detail;                // The function, or the store's address or key.
  bool timed = false;                // The caller gave its own timeout, and may handle it.
  SiteId site = 0;
  Seconds since = 0;
  bool entering = false;  // The thread is still making the call, and may return before it finishes.
  Seconds timeout = 0;    // Of a timed wait. 0 when unknown.
};

enum class Resource : std::uint8_t {
  other,
  timer,         // sleep, or a poll of nothing
  private_lock,  // A futex that only this process's threads can release.
  shared_lock,   // A futex in shared memory, such as multiprocessing's locks.
  file,          // Also the opening of a FIFO.
  file_lock,
  pipe,
  terminal,
  socket,
  child,
};

// The system call that a thread sleeps in.
struct SystemCall {
  std::string name;
  Resource resource = Resource::other;
  std::string target;        // A path, "stdin", or a socket's peer as "address:port".
  std::vector<int> holders;  // Processes that could end it: a lock's holder, a pipe's other end.
  bool timed = false;
};

enum class RunState : std::uint8_t {
  unknown,
  running,
  sleeping,
  disk_sleep,
  stopped,
  traced,
  frozen,
  gone,  // Also a zombie.
};

struct PythonException {
  std::string type;
  std::string message;
  Stack raised_at;
};

struct PrintedException {
  PythonException exception;
  bool is_chained = false;    // It came up while the one before was being handled.
  bool ended_thread = false;  // It ended a thread, and not the process.
};

// All that the analysis uses of a process's stderr. The text itself is not kept.
struct Printed {
  std::vector<PrintedException> exceptions;  // Oldest first.
  std::string last_words;                    // What C++ said before it aborted.
  std::optional<Rank> blamed_rank;           // Under "Root Cause" in torchrun's summary.
  bool mesh_failed = false;                  // Gloo could not connect the ranks to each other.
};

// What repeated looks showed of a Python thread since its last call.
struct Activity {
  Seconds watched = 0;
  std::optional<Seconds> idle;  // Since it was last seen to get on with its work, if it ever was.
  Stack lines;                  // The user's lines at which it was seen since then, in no order.
  std::optional<Seconds> since_saving;  // Since it was last seen to write a file that is no log.
};

struct Thread {
  int tid = 0;
  std::string name;
  RunState state = RunState::unknown;
  std::optional<double> cpu_share;  // Of one core, between two samples.
  Stack python;
  Stack native;  // With the Python frames in place of the interpreter's own.
  bool holds_gil = false;
  Rare<PythonException> exception;  // Being handled, or carried through a `finally`.
  std::optional<SystemCall> system_call;
  Rare<Wait> wait;
  bool communicates = false;  // The shim saw it make a call at some time.
  std::string python_name;    // Its name in Python's `threading`.
  Rare<Frame> entry;          // Without Python frames: the library and code that it was started in.
  int joins = 0;  // The thread that it waits for, in Thread.join() or for a pool's Future.
  Rare<Activity> activity;
  Rare<ModelPlace> model_place;
};

// It sleeps, or wakes only to poll.
inline bool is_asleep(const Thread& thread) {
  constexpr double polling_share = 0.15;
  return thread.cpu_share ? *thread.cpu_share < polling_share : thread.state != RunState::running;
}

// It sleeps, with no timeout, until another thread of its process wakes it.
inline bool waits_for_own_process(const Thread& thread) {
  const auto& call = thread.system_call;
  return call && call->resource == Resource::private_lock && !call->timed;
}

// The stack of a Python thread that ran the user's code when all of them waited for each other.
struct LastSleep {
  Stack stack;
  Seconds seen_at = 0;
};

// A TCP socket.
struct Socket {
  std::string local_address;
  int local_port = 0;
  std::string peer_address;
  int peer_port = 0;
  bool listening = false;
  bool connecting = false;
  std::uint64_t unsent_bytes = 0;
  std::uint64_t unread_bytes = 0;
};

// How a process ended, as far as it was seen. With neither field set, only that it is gone.
struct Ending {
  std::optional<int> exit_code;
  std::optional<int> signal;
  Seconds time = 0;
};

// The first signal that a process of the job sent to this one.
struct SentSignal {
  int signal = 0;
  int sender_pid = 0;
  Seconds time = 0;
};

// The signal on which a core was written.
struct CoreSignal {
  int signal = 0;      // 0 if the process went on, as under gcore.
  int thread = 0;      // That took it.
  int sender_pid = 0;  // 0 for the kernel; the process's own pid for abort() and raise().
};

// Which rank a dump or a log is of.
struct ImportedPlace {
  int job = 0;  // Equal for the ranks of one job, among those that were read together.
  Rank rank = 0;
  int world_size = 0;  // 0 when unknown.
};

struct Process {
  int pid = 0;
  int parent_pid = 0;   // The parent it was started by, where that is known; else the current one.
  bool orphan = false;  // The parent that started it is gone.
  bool forked = false;  // Made by fork(), with no exec since.
  Seconds started_at = 0;
  std::vector<std::string> command;
  std::string directory;
  std::map<std::string, std::string> environment;  // Only the variables of an allow-list.
  std::optional<ImportedPlace> imported;
  std::string python_version;
  std::string torch_version;
  std::string nccl_version;  // "2.27.3", of the library that it has loaded.

  RunState state = RunState::unknown;
  int tracer_pid = 0;
  std::optional<Ending> ending;  // Also set while a process that called exit() cleans up.
  std::optional<SentSignal> sent_signal;
  // Set if it was read from its core, which shows no start time, open files or threads' names.
  std::optional<CoreSignal> core;
  Printed printed;

  std::vector<Thread> threads;  // The main thread first.
  int thread_count = 0;         // As the kernel counts them. 0 if unknown.
  std::vector<int> handled_signals;
  bool hides_handlers = false;  // `handled_signals` is unknown, as under gVisor without the shim.
  bool python_stacks_read = false;
  Rare<LastSleep> last_sleep;  // Of a process that is gone, at the last look that it lived to see.
  // How many groups torch.distributed was asked for, the default one and those without this rank
  // included. 0 if unknown.
  int group_creations = 0;
  std::vector<Socket> sockets;
  std::vector<std::string> gpu_files;
  std::string gpu;              // The PCI address of the one that it works on, if that was seen.
  std::uint64_t oom_kills = 0;  // In its cgroup, while it was watched.

  std::vector<ConditionValues> values;

  Trace trace;
  std::optional<Profile> profile;
  std::optional<NcclState> nccl;  // If it has loaded NCCL, and that was looked at.
  // The time since it last started or finished a call. Without a trace: how long its stacks were
  // seen not to change. Unknown for what was imported.
  std::optional<Seconds> idle;
  std::vector<std::string> gaps;  // Sentences: what could not be seen, and what would allow it.
};

// A time in which ddpdiag did not run, as when a scheduler suspends it together with the job.
struct Pause {
  Seconds from = 0;
  Seconds to = 0;
};

// A process that is writing a file, which a kill would cut short.
struct FileWrite {
  int pid = 0;
  std::string file;         // Empty when it was only seen to write, not where.
  bool is_growing = false;  // Otherwise it was written a moment ago, and may be again.
};

struct Snapshot {
  std::string host;
  std::string out_of_reach;  // Why the host was asked in vain. The snapshot then has nothing else.
  Seconds taken_at = 0;
  std::int64_t unix_time = 0;  // For display only.
  Seconds stall_after = 0;     // How long a job must be idle to count as stalled.
  bool allow_idle = false;     // Ranks that all wait for their next request are no stall.
  std::vector<Pause> pauses;   // In order. They do not count as idle time.
  bool interrupted = false;  // The user or a scheduler signalled the command: deaths are no faults.
  std::vector<std::string> command;  // What `run` was given, if it took the snapshot.
  // From 1, for the last look at a job whose ranks `run` then ended. Snapshots with different
  // numbers never show one job.
  int ended_hang = 0;
  bool damaged = false;  // A ring or a part of a bundle was lost to damage. A gap says which.
  std::vector<Process> processes;
  std::vector<FileWrite> writes;  // Only from a `run` that is to end hangs.
  Sources sources;
  std::vector<std::string> kernel_log;  // Only the OOM killer's and the GPU driver's (Xid) lines.
  std::vector<Reading> readings;
  std::map<std::string, std::vector<std::string>> addresses;  // What host names resolve to here.
  std::vector<Statement> statements;  // Of a saved log, about the whole job, in the log's order.
  std::vector<std::string> gaps;
};

}  // namespace ddpdiag
