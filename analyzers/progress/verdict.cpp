#include "analyzers/progress/verdict.h"

#include <algorithm>

#include "analyzers/diagnose.h"
#include "analyzers/divergence/alignment.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/failures.h"
#include "analyzers/progress/forks.h"

namespace ddpdiag {
namespace {

constexpr Seconds longest_exit = 30;

// A rank without a trace counts only while it waits: its stacks may change as it spins.
std::optional<Seconds> idle_time(const Job& job, const WaitGraph& graph) {
  std::optional<Seconds> idle;
  for (const Member& member : job.members) {
    const auto own = member.process->idle;
    const bool counts =
        member.has_history() || graph.waiting.empty() || graph.waiting.contains(member.rank);
    if (own && counts) idle = std::min(*own, idle.value_or(*own));
  }
  return idle;
}

bool was_read(const Member& member) {
  const Process& process = *member.process;
  return process.trace.source != TraceSource::none ||
         (process.python_stacks_read && !process.torch_version.empty());
}

bool waits_for_doomed_child(const Member& member) {
  const auto trouble = member.is_gone() ? std::nullopt : fork_that_hangs(member);
  return trouble && trouble->kind == ForkTrouble::Kind::uses_group;
}

// Its threads may be blocked in a library that no hook sees.
bool has_stuck_stream(const Job& job) {
  return std::ranges::any_of(job.groups, [](const Group& group) {
    const auto seq = first_mismatch(group);
    return seq && std::ranges::all_of(group.ends, [&](const End& end) {
             const Call* call = end.collective(*seq);
             return call == nullptr || call->state == CallState::pending;
           });
  });
}

Verdict verdict_of_imported(const Job& job, const WaitGraph& graph) {
  if (std::ranges::any_of(job.members, &Member::ended_badly)) return Verdict::failed;
  if (!graph.needs.empty()) return graph.proven ? Verdict::deadlock : Verdict::stalled;
  const bool saw_all =
      job.unseen_ranks().empty() && std::ranges::all_of(job.members, [](const Member& member) {
        return member.has_history() && member.trace().source != TraceSource::log;
      });
  return saw_all ? Verdict::healthy : Verdict::unknown;
}

// Nobody saw how it ended, or its launcher ended it after it had left the job, as Ray does.
bool may_have_finished(const Member& member, const WaitGraph& graph) {
  const Process& process = *member.process;
  if (!graph.needs.empty() || last_exception(process.stderr_tail)) return false;
  const Ending ending = process.ending.value_or(Ending{});
  const bool has_closed =
      member.world() != nullptr && member.world()->state == CommunicatorState::closed;
  return !ending.exit_code && (!ending.signal || (has_closed && process.sent_signal));
}

Verdict verdict_of_ended(const Job& job, const WaitGraph& graph) {
  const bool interrupted = job.members.front().snapshot->interrupted;
  const bool failed = std::ranges::any_of(job.members, [&](const Member& member) {
    return member.process->ending && member.ended_badly() && !may_have_finished(member, graph);
  });
  if (interrupted && own_failures(job, graph).empty())
    return has_stuck_stream(job) ? Verdict::stalled : Verdict::healthy;
  return failed ? Verdict::failed : Verdict::healthy;
}

}  // namespace

Condition condition_of(const Job& job, const WaitGraph& graph) {
  const auto& members = job.members;
  if (std::ranges::all_of(members, &Member::is_imported)) return {verdict_of_imported(job, graph)};
  if (std::ranges::all_of(members, &Member::is_gone)) return {verdict_of_ended(job, graph)};
  if (std::ranges::none_of(members, was_read)) return {Verdict::unknown};

  const std::optional<Seconds> idle = idle_time(job, graph);
  const bool settled = idle >= deadlock_idle;
  const bool overdue = idle >= members.front().snapshot->stall_after;
  const bool someone_waits =
      std::ranges::any_of(graph.needs, [](const Need& need) { return !need.member->is_gone(); });
  if (settled && graph.proven) return {Verdict::deadlock, idle};
  const auto is_doomed = [&](const Member& member) {
    return (!someone_waits || graph.roots.contains(member.rank)) && waits_for_doomed_child(member);
  };
  if (overdue && std::ranges::any_of(members, is_doomed))
    return {Verdict::stalled, idle, !someone_waits};
  if (overdue && (someone_waits || has_stuck_stream(job))) return {Verdict::stalled, idle};

  const bool has_failed = std::ranges::any_of(
      members, [](const Member& member) { return member.is_gone() && member.ended_badly(); });
  if (has_failed && !members.front().snapshot->interrupted) return {Verdict::failed, idle};
  // A rank that has left may do other work for as long as it likes, but not sleep on its way out.
  const bool exit_is_overdue =
      idle >= longest_exit && std::ranges::any_of(members, is_shutting_down);
  const auto is_active = [&](const Member& member) {
    const bool is_done = exit_is_overdue && (member.is_gone() || is_shutting_down(member));
    return is_computing(member) || (has_left(member) && !is_done);
  };
  if (overdue && job.world_size > 1 && std::ranges::none_of(members, is_active))
    return {Verdict::stalled, idle, true};
  return {idle ? Verdict::healthy : Verdict::unknown, idle};
}

}  // namespace ddpdiag
