#include "analyzers/progress/verdict.h"

#include <algorithm>

#include "analyzers/job/alignment.h"
#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/worker_loops.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/failures.h"
#include "analyzers/progress/forks.h"
#include "analyzers/progress/idle_time.h"
#include "analyzers/progress/idle_workers.h"
#include "analyzers/progress/recoveries.h"
#include "analyzers/progress/thread_states.h"

namespace ddpdiag {
namespace {

// Exit handlers and destructors make no call, and take their time.
constexpr Seconds longest_exit = 30;

bool was_read(const Member& member) {
  const Process& process = *member.process;
  const bool shows_nccl = process.nccl && (!process.nccl->ends.empty() || process.nccl->inside > 0);
  return process.trace.source != TraceSource::none || shows_nccl ||
         (process.python_stacks_read && !process.torch_version.empty());
}

bool waits_for_doomed_child(const Member& member) {
  const auto trouble = member.is_gone() ? std::nullopt : fork_that_hangs(member);
  return trouble && trouble->kind == ForkTrouble::Kind::uses_group;
}

// The job was ended in a mismatch that no rank had got past.
bool has_stuck_stream(const Job& job) {
  return std::ranges::any_of(job.groups, [](const Group& group) {
    const auto seq = first_mismatch(group);
    return seq && std::ranges::all_of(group.ends, [&](const GroupEndpoint& end) {
             const Call* call = end.collective(*seq);
             return call == nullptr || call->state == CallState::pending;
           });
  });
}

Verdict verdict_of_imported(const Job& job, const WaitGraph& graph) {
  if (std::ranges::any_of(job.members, &Member::ended_badly)) return Verdict::failed;
  if (!graph.edges.empty()) return graph.proof ? Verdict::deadlock : Verdict::stalled;
  const bool saw_all =
      job.unseen_ranks().empty() && std::ranges::all_of(job.members, [](const Member& member) {
        return member.has_history() && member.trace().source != TraceSource::log;
      });
  return saw_all ? Verdict::healthy : Verdict::unknown;
}

// Nobody saw how it ended, or its launcher ended it after it had left the job, as Ray does.
bool may_have_finished(const Member& member, const WaitGraph& graph) {
  const Process& process = *member.process;
  if (!graph.edges.empty() || last_exception(process.printed)) return false;
  if (may_be_dismissed_by_ray(process)) return true;
  const Ending ending = process.ending.value_or(Ending{});
  const bool has_closed =
      member.world() != nullptr && member.world()->state == CommunicatorState::closed;
  return !ending.exit_code && (!ending.signal || (has_closed && process.sent_signal));
}

// All that is known of it is an earlier look at its memory.
bool has_vanished(const Member& member) {
  const Ending ending = member.process->ending.value_or(Ending{});
  return member.process->trace.source != TraceSource::shim && !ending.exit_code && !ending.signal &&
         member.process->oom_kills == 0;
}

Verdict verdict_of_ended(const Job& job, const WaitGraph& graph) {
  const auto shows_no_failure = [](const Member& one) {
    return has_vanished(one) || !one.ended_badly();
  };
  if (std::ranges::any_of(job.members, has_vanished) &&
      std::ranges::all_of(job.members, shows_no_failure))
    return Verdict::unknown;
  const bool interrupted = job.members.front().snapshot->interrupted;
  const bool failed = std::ranges::any_of(job.members, [&](const Member& member) {
    return member.process->ending && member.ended_badly() && !may_have_finished(member, graph);
  });
  if (interrupted && own_failures(job, graph).empty())
    return has_stuck_stream(job) ? Verdict::stalled : Verdict::healthy;
  return failed ? Verdict::failed : Verdict::healthy;
}

// Nothing while one of its threads has only just come to its wait.
std::optional<Seconds> age_of(const Proof& proof, const Job& job) {
  std::optional<Seconds> age;
  for (const StuckThread& claim : proof.threads) {
    if (claim.state != ThreadState::in_call) continue;
    const Member& member = *job.member(claim.rank);
    const Snapshot& snapshot = *member.snapshot;
    const Seconds idle = idle_time(member).value_or(0);
    const bool is_settled =
        claim.since == 0
            ? idle >= inferred_proof_after
            : std::min(idle, without_pauses(snapshot, snapshot.taken_at - claim.since)) >=
                  proof_after;
    if (!is_settled) return std::nullopt;
    age = std::min(idle, age.value_or(idle));
  }
  return age;
}

// A rank whose own work goes on beside a blocked thread will most likely come to the missing call.
bool is_likely_deadlock(const WaitGraph& graph, const WaitEdge& edge) {
  const auto has_closed = [&](Rank rank) {
    const GroupEndpoint* end = edge.group->end_of(rank);
    return end != nullptr && end->communicator->state == CommunicatorState::closed;
  };
  if (edge.mismatch) return true;
  if (edge.call != nullptr && !is_transfer(edge.call->op.kind) && !edge.awaited.empty() &&
      has_closed(edge.awaited.front()))
    return true;
  if (graph.cycle.empty() || edge.member->rank != graph.cycle.front()) return false;
  return std::ranges::all_of(graph.cycle, [&](Rank rank) {
    const WaitEdge& own = *graph.edge_of(rank);
    // A transfer with several possible peers needs only one of them.
    if (own.call != nullptr && is_transfer(own.call->op.kind) && own.awaited.size() > 1)
      return false;
    const Thread* leader = leading_thread(*own.member);
    const Blocked* blocked = own.blocked;
    return blocked == nullptr || leader == nullptr || is_asleep(*leader) ||
           std::ranges::count(own.member->blocked, leader, &Blocked::thread) > 0;
  });
}

// Ranks that wait for each other would be in a proven deadlock, were it not for a timeout.
bool only_timeout_is_left(const WaitGraph& graph) {
  bool has_timeout = false;
  for (const WaitEdge& edge : graph.edges) {
    const Member& member = *edge.member;
    if (!edge.mismatch && !graph.cycle.contains(member.rank)) continue;
    if (edge.blocked == nullptr || !unseen_threads(member).empty()) return false;
    const bool is_timed = edge.call != nullptr && may_time_out(*edge.end, *edge.call);
    if (!edge.mismatch && edge.call != nullptr &&
        may_finish_alone(*edge.end->communicator, *edge.call))
      return false;
    has_timeout |= is_timed || edge.blocked->doubt == Doubt::timeout;
    for (const ThreadStatus& status : thread_states(member)) {
      const bool times_out = status.blocked != nullptr && status.blocked->doubt == Doubt::timeout;
      if (status.state == ThreadState::free && !times_out) return false;
    }
  }
  return has_timeout;
}

Condition condition_of_waits(const Job& job, const WaitGraph& graph,
                             std::span<const WaitEdge* const> edges) {
  const Seconds stall_after = job.members.front().snapshot->stall_after;
  const std::unordered_map<Rank, Seconds> times = wait_times(job, edges);
  const Seconds likely_after =
      std::min(only_timeout_is_left(graph) ? proof_after : likely_deadlock_after, stall_after);
  Condition condition;
  for (const WaitEdge* edge : edges) {
    const auto time = times.find(edge->member->rank);
    if (time == times.end()) continue;
    condition.idle = std::max(time->second, condition.idle.value_or(0));
    condition.likely_deadlock |= time->second >= likely_after && is_likely_deadlock(graph, *edge);
  }
  const bool is_stalled = condition.likely_deadlock || condition.idle >= stall_after;
  condition.verdict = is_stalled       ? Verdict::stalled
                      : condition.idle ? Verdict::healthy
                                       : Verdict::unknown;
  return condition;
}

// The command that looks was told so, or the job's own `run` was.
bool allows_idle(const Job& job) {
  return std::ranges::any_of(job.members, [](const Member& member) {
    return member.snapshot->allow_idle || variable_of(*member.process, "DDPDIAG_ALLOW_IDLE") == "1";
  });
}

// Work that makes no call shows only in repeated looks, so none is missed for half a stall's time.
Condition condition_without_waits(const Job& job) {
  const Snapshot& snapshot = *job.members.front().snapshot;
  std::optional<Seconds> idle;
  std::optional<Seconds> known_idle;
  for (const Member& member : job.members) {
    const auto idle_span = member.is_gone() ? std::nullopt : idle_span_of(member);
    if (!idle_span) continue;
    Seconds known = std::min(idle_span->length, 2 * idle_span->watched.value_or(idle_span->length));
    if (is_shutting_down(member) && idle_span->length < longest_exit) known = 0;
    idle = std::min(idle_span->length, idle.value_or(idle_span->length));
    known_idle = std::min(known, known_idle.value_or(known));
  }
  if (!idle) return {Verdict::unknown};
  if (known_idle < snapshot.stall_after || job.world_size < 2)
    return {Verdict::healthy, known_idle};

  const IdleWorkers workers = sort_idle_workers(job);
  if (workers.may_be_server && allows_idle(job)) return {Verdict::healthy, idle};
  Condition condition{Verdict::stalled, idle};
  condition.may_be_idle = workers.may_be_server;
  const bool all_at_one_place = workers.elsewhere.empty();
  condition.standing = all_at_one_place ? workers.at_one_place : workers.elsewhere;
  if (!all_at_one_place) condition.idle_workers = workers.at_one_place;
  return condition;
}

// A forked child's call can never finish, but nothing proves that its rank must wait for it.
std::optional<Condition> condition_of_forks(const Job& job, const WaitGraph& graph,
                                            bool someone_waits) {
  Condition condition{.verdict = Verdict::stalled, .likely_deadlock = true};
  for (const Member& member : job.members) {
    if (member.descendants.empty() && !member.process->forked) continue;
    if ((someone_waits && !graph.roots.contains(member.rank)) || !waits_for_doomed_child(member))
      continue;
    const Seconds idle = idle_time(member).value_or(0);
    if (idle < std::min(likely_deadlock_after, member.snapshot->stall_after)) continue;
    condition.idle = std::max(idle, condition.idle.value_or(0));
    if (!someone_waits) condition.standing.insert(member.rank);
  }
  return condition.idle ? std::optional{condition} : std::nullopt;
}

Condition condition_of_living(const Job& job, const WaitGraph& graph) {
  if (const auto age = graph.proof ? age_of(*graph.proof, job) : std::nullopt)
    return {Verdict::deadlock, age};
  std::vector<const WaitEdge*> edges;
  for (const WaitEdge& edge : graph.edges) {
    if (!edge.member->is_gone()) edges.push_back(&edge);
  }
  if (auto condition = condition_of_forks(job, graph, !edges.empty())) return *condition;
  if (edges.empty()) return condition_without_waits(job);

  const auto is_for_request = [&](const WaitEdge* edge) {
    return waits_for_request(job, graph, *edge);
  };
  const bool may_be_idle = std::ranges::all_of(edges, is_for_request);
  if (allows_idle(job)) std::erase_if(edges, is_for_request);
  if (edges.empty()) return {Verdict::healthy};
  Condition condition = condition_of_waits(job, graph, edges);
  condition.may_be_idle = may_be_idle;
  return condition;
}

}  // namespace

Condition condition_of(const Job& job, const WaitGraph& graph) {
  const auto& members = job.members;
  if (std::ranges::all_of(members, &Member::is_imported)) return {verdict_of_imported(job, graph)};
  if (std::ranges::all_of(members, &Member::is_gone)) return {verdict_of_ended(job, graph)};
  if (std::ranges::none_of(members, was_read)) return {Verdict::unknown};

  Condition condition = condition_of_living(job, graph);
  const bool has_failed = std::ranges::any_of(members, [&](const Member& member) {
    const bool was_dismissed =
        may_be_dismissed_by_ray(*member.process) && may_have_finished(member, graph);
    return member.is_gone() && member.ended_badly() && !was_dismissed;
  });
  const bool hangs_in_wait = condition.verdict == Verdict::deadlock ||
                             (condition.verdict == Verdict::stalled && condition.standing.empty());
  if (has_failed && !hangs_in_wait && !members.front().snapshot->interrupted)
    return {Verdict::failed, condition.idle};
  if (hangs_in_wait) {
    const bool is_proven = condition.verdict == Verdict::deadlock && graph.proof;
    condition.recoveries = recoveries_of(job, graph, is_proven ? &*graph.proof : nullptr);
  }
  return condition;
}

}  // namespace ddpdiag
