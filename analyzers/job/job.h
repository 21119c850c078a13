// One distributed job: its ranks, and its groups with each rank's end of them.
#pragma once

#include <memory>
#include <span>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// It is the shim's, or holds at least one collective.
bool has_history(const Trace& trace);

// Why a wait might end before what it waits for has happened.
enum class Doubt : std::uint8_t {
  none,
  timeout,    // One that is shorter than the default, and so may be handled.
  may_block,  // The function need not wait: a launch, an allocation, the start of a call.
  loading,    // A launch on a free stream, which may wait for the whole device to load its kernel.
  inferred,   // Only a stack suggests what it waits for.
};

// A thread that is blocked in communication.
struct Blocked {
  const Thread* thread = nullptr;
  Wait wait;
  Doubt doubt = Doubt::inferred;
  std::vector<std::uint64_t> must_finish;  // With no doubt: those of Wait::calls that it needs.
};

// What shows the NCCL calls of a rank that nothing recorded.
enum class NcclEvidence : std::uint8_t {
  none,
  memory,  // NCCL's own counts and queues.
  stacks,  // A thread is inside NCCL, whose memory cannot be read.
};

// The NCCL communicator that spans the job, for a rank without a default group.
struct NcclWorld {
  std::string_view name;
  bool is_ready = false;
  bool is_guess = false;  // The rank has no end of it, and was the process that was left over.
};

// A rank of the job and the process that runs it.
struct Member {
  Rank rank = 0;       // In the job: see numbering.h.
  int world_size = 0;  // Of its latest world, as this rank believes.
  const Snapshot* snapshot = nullptr;
  const Process* process = nullptr;
  std::vector<const Process*> descendants;
  std::vector<Blocked> blocked;
  // The process's trace with what only its stacks or NCCL's memory show. Null when they add
  // nothing.
  std::shared_ptr<const Trace> completed_trace;
  NcclWorld nccl_world;
  NcclEvidence nccl_evidence = NcclEvidence::none;
  Rank own_rank = 0;               // In its latest world.
  int world_id = 0;                // Equal for the members of that world.
  const Process* helps = nullptr;  // The rank of another world that started it.
  bool was_dismissed = false;      // Its end is no failure: it was no longer needed.

  [[nodiscard]] const Trace& trace() const {
    return completed_trace ? *completed_trace : process->trace;
  }
  [[nodiscard]] bool is_gone() const { return process->state == RunState::gone; }
  [[nodiscard]] bool is_stopped() const;
  // Known only from a dump or a log.
  [[nodiscard]] bool is_imported() const;
  [[nodiscard]] bool ended_badly() const;
  // False when its stack is all that shows a call.
  [[nodiscard]] bool has_history() const {
    return nccl_evidence == NcclEvidence::memory || ddpdiag::has_history(process->trace);
  }
  // Null when no thread was seen.
  [[nodiscard]] const Thread* main_thread() const;
  // Its latest default group, or else its first group on a store of its own, or null.
  [[nodiscard]] const Communicator* world() const;
  // False for the end of another rank that the same process runs.
  [[nodiscard]] bool holds(const Communicator& end) const;
  [[nodiscard]] const std::string& host() const { return snapshot->host; }
};

struct GroupEndpoint {
  const Member* member = nullptr;
  const Communicator* communicator = nullptr;

  [[nodiscard]] Rank rank() const { return member->rank; }
  // Null if the call was not made, or is no longer in the trace.
  [[nodiscard]] const Call* collective(std::uint64_t seq) const;
};

// A process that holds an end of an NCCL communicator.
struct NcclHolder {
  const Snapshot* snapshot = nullptr;
  const Process* process = nullptr;
  int group_rank = -1;
  std::uint64_t collective_count = 0;
};

struct Group {
  std::string name;
  std::string backend;
  bool is_world = false;  // Its group ranks are the job's ranks.
  int size = 0;
  std::vector<Rank> by_group_rank;  // -1 where the member is unknown.
  RankSet members;                  // The known ones.
  std::vector<GroupEndpoint> ends;  // In order of rank.
  bool has_namesake = false;        // Another of the job's groups has its name, and other members.
  RankSet unrecorded;               // Members that may have an end which their rings do not hold.
  std::vector<NcclHolder> outsiders;  // Its members in other jobs, as when weights are synced.

  [[nodiscard]] const GroupEndpoint* end_of(Rank rank) const;
  // -1 if unknown.
  [[nodiscard]] Rank rank_at(int group_rank) const;
  // "group 0", or "mesh dimension tp".
  [[nodiscard]] std::string label() const;
  // "group 0 (ranks 0-3)".
  [[nodiscard]] std::string title() const;
};

struct PlacedCall {
  const Group* group = nullptr;
  const GroupEndpoint* end = nullptr;
  const Call* call = nullptr;
};

// Its parts point at each other, so it can be moved but not copied.
struct Job {
  static constexpr int max_world_size = 1 << 20;

  std::vector<Member> members;  // In order of rank.
  std::vector<Member> doubles;  // Further processes that claim one of those ranks.
  std::vector<Group> groups;
  int world_size = 0;
  bool has_several_worlds = false;  // At once or in turn, with other members or numbers.
  bool is_assumed = false;          // Its hosts were not seen to have met, so nothing is proven.
  std::vector<const Snapshot*> silent_hosts;  // Asked in vain. Unseen ranks may be there.

  Job() = default;
  Job(Job&&) = default;
  Job& operator=(Job&&) = default;

  [[nodiscard]] const Member* member(Rank rank) const;
  // By Call::order.
  [[nodiscard]] std::optional<PlacedCall> call(Rank rank, std::uint64_t order) const;
  [[nodiscard]] RankSet ranks() const;
  [[nodiscard]] RankSet unseen_ranks() const;
  [[nodiscard]] bool spans_hosts() const;
};

// Sorts the processes of all hosts into jobs, in order of their start.
std::vector<Job> find_jobs(std::span<const Snapshot> snapshots);

const Process* find_process(const Snapshot& snapshot, int pid);

// Empty when the variable is not set.
std::string variable_of(const Process& process, const std::string& name);
// Both have it set, and to one value.
bool share_variable(const Process& one, const Process& other, const std::string& name);

// Nothing unless the whole text is a number from 0 to about a million.
std::optional<int> small_number(std::string_view text);

}  // namespace ddpdiag
