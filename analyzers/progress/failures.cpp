#include "analyzers/progress/failures.h"

#include <algorithm>

#include "analyzers/libraries/nccl.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

constexpr int abort_signal = 6;
constexpr int termination_signal = 15;

Seconds end_time(const Member& member) {
  return member.process->ending ? member.process->ending->time : member.snapshot->taken_at;
}

// After one rank has failed, a launcher signals the rest.
bool was_cleared_away(const Job& job, const Member& member) {
  const Process& process = *member.process;
  const auto& sent = process.sent_signal;
  if (member.is_imported()) {
    const std::optional<int> signal = process.ending.value_or(Ending{}).signal;
    return signal == termination_signal || (sent && signal == sent->signal);
  }
  if (!sent || sent->sender_pid == process.pid || sent->time > end_time(member)) return false;
  const bool other_hosts =
      std::ssize(job.members) < job.world_size ||
      job.members.front().snapshot != job.members.back().snapshot;  // Or other launchers.
  return (other_hosts && sent->sender_pid == process.parent_pid) ||
         std::ranges::any_of(job.members, [&](const Member& other) {
           return other.snapshot == member.snapshot && other.process->ending &&
                  end_time(other) < sent->time;
         });
}

bool lost_its_peers(const Member& member, const WaitGraph& graph, const Failure& failure) {
  const WaitEdge* edge = graph.edge_of(member.rank);
  const bool call_failed =
      edge != nullptr && edge->call != nullptr && edge->call->state == CallState::failed;
  if (call_failed && !edge->awaited.empty() && (failure.exception || !failure.signal)) return true;
  if (failure.exception) return is_secondary(*failure.exception);
  const auto& error = member.trace().device_error;
  if (error && is_peers_error(*error)) return true;
  // NCCL's watchdog aborts a rank whose call has timed out.
  const bool aborted = failure.signal == abort_signal || (!failure.signal && member.is_imported());
  return aborted && edge != nullptr && !error;
}

// After Ctrl-C or a scheduler's signal, only an exception or a crash is the rank's own doing.
bool follows_interrupt(const Failure& failure) {
  constexpr int crash_signals[] = {4, 7, 8, 11};  // SIGILL, SIGBUS, SIGFPE, SIGSEGV
  return failure.member->snapshot->interrupted && !failure.exception &&
         std::ranges::count(crash_signals, failure.signal.value_or(0)) == 0;
}

std::optional<PythonException> exception_of(const Member& member) {
  const Thread* main = member.main_thread();
  if (!member.is_gone() && main != nullptr && main->exception &&
      main->exception->type != "SystemExit") {
    return *main->exception;
  }
  return last_exception(member.process->printed);
}

}  // namespace

std::vector<Failure> own_failures(const Job& job, const WaitGraph& graph) {
  std::vector<Failure> failures;
  std::vector<Failure> overtaken;
  for (const Member& member : job.members) {
    const bool dying = !member.is_gone() && has_left(member) && graph.roots.contains(member.rank);
    if (!member.ended_badly() && !dying) continue;
    const auto& ending = member.process->ending;
    Failure failure{&member, exception_of(member)};
    const bool cleared_away = was_cleared_away(job, member);
    // A traceback that it printed and survived did not kill it.
    if (ending && ending->signal && !ending->exit_code && !cleared_away) {
      failure.signal = ending->signal;
      if (failure.exception && !is_secondary(*failure.exception)) failure.exception.reset();
    }
    if (!member.ended_badly() && !failure.exception) continue;
    if (lost_its_peers(member, graph, failure) || follows_interrupt(failure)) continue;
    if (!cleared_away) {
      failures.push_back(std::move(failure));
    } else if (failure.exception && !graph.waiting.contains(member.rank)) {
      // It raised, and was signalled while it was still cleaning up.
      overtaken.push_back(std::move(failure));
    }
  }
  if (failures.empty()) return overtaken;
  const bool one_clock = std::ranges::all_of(failures, [&](const Failure& failure) {
    return failure.member->snapshot == failures.front().member->snapshot;
  });
  // Being waited for is the stronger evidence, and needs no clock.
  std::ranges::stable_sort(failures, {}, [&](const Failure& failure) {
    return std::pair{!graph.roots.contains(failure.member->rank),
                     one_clock ? end_time(*failure.member) : 0};
  });
  return failures;
}

}  // namespace ddpdiag
