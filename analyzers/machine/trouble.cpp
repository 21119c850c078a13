#include "analyzers/machine/trouble.h"

#include <algorithm>

#include "analyzers/explain/hosts.h"
#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/service_threads.h"
#include "analyzers/model/words.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {
namespace {

std::string error_of(const Fact& fact, const Member* culprit,
                     std::span<const Statement> statements) {
  if (fact.line && *fact.line < statements.size()) return statements[*fact.line].text;
  if (culprit != nullptr) {
    const auto& incident = culprit->trace().device_error;
    if (incident && fact.finding.cause == Cause::device_error)
      return (incident->function.starts_with("nccl") ? "NCCL error: " : "CUDA error: ") +
             incident->message;
    auto exception = last_exception(culprit->process->printed);
    const Thread* thread = leading_thread(*culprit);
    if (!exception && thread != nullptr && thread->exception) exception = *thread->exception;
    if (exception) return exception->type + ": " + exception->message;
    if (!culprit->process->printed.last_words.empty()) return culprit->process->printed.last_words;
  }
  // A launcher's line about a process of which it gives no rank.
  return fact.finding.cause == Cause::rank_killed ? fact.finding.summary : "";
}

Suspicion suspicion_of_death(const Finding& finding, const Member* culprit,
                             std::string_view error) {
  using enum FaultOrigin;
  const auto died_of = [&](std::initializer_list<std::string_view> signals) {
    return holds_any(finding.summary, signals);
  };
  if (died_of({"the OOM killer ended"})) return {program};
  if (died_of({"SIGBUS"})) return {unknown, {.storage = true, .space = true}};
  if (const Process* process =
          culprit != nullptr && !culprit->is_imported() ? culprit->process : nullptr;
      process != nullptr && process->sent_signal && process->ending &&
      process->sent_signal->signal == process->ending->signal && !died_of({"SIGABRT"}))
    return {program, any_part};
  if (died_of({"SIGTERM", "SIGINT", "SIGHUP"})) return {outside};
  // Bad memory, a driver or one host's library can crash a sound program too.
  return suspicion_of_error(error).value_or(Suspicion{unknown, any_part});
}

// A file or a package that one host lacks may be that host's fault.
bool may_be_hosts_lack(const RankSet& culprits, const Job& job, std::string_view error) {
  const std::string_view type = error.substr(0, error.find(':'));
  return job.spans_hosts() && hosts_of(job, culprits).size() == 1 &&
         holds_any(type, {"OSError", "FileNotFoundError", "PermissionError", "ImportError",
                          "ModuleNotFoundError"});
}

Suspicion suspicion_of_exit(const Fact& fact, const Job& job, const Member* culprit,
                            std::string_view error) {
  if (const auto known = suspicion_of_error(error)) return *known;
  const bool is_unexplained =
      error.empty() &&
      (culprit == nullptr || culprit->ended_badly() ||
       (culprit->is_gone() && !culprit->process->ending.value_or(Ending{}).exit_code));
  if (is_unexplained || fact.strength < Strength::recorded) return {FaultOrigin::unknown, any_part};
  if (may_be_hosts_lack(fact.finding.culprits, job, error))
    return {FaultOrigin::unknown, {.storage = true}};
  return {FaultOrigin::program};
}

bool waits_for_outside(const Thread& thread) {
  const auto& call = thread.system_call;
  return thread.state == RunState::disk_sleep ||
         (call && (call->resource == Resource::file ||
                   (call->resource == Resource::socket && call->holders.empty())));
}

// Of a living rank that sleeps or computes while the others wait.
Suspicion suspicion_of_delay(const Link& last) {
  using enum FaultOrigin;
  if (last.thread == nullptr || (last.role.empty() && last.own_stack().empty()))
    return {unknown, any_part};
  const Thread& thread = *last.thread;
  const auto& call = thread.system_call;
  if (is_at_debugger(thread) || (thread.wait && thread.wait->kind == WaitKind::store_key) ||
      (call && (call->resource == Resource::terminal || call->target == "stdin")))
    return {program};
  if ((thread.wait && thread.wait->kind == WaitKind::device) || is_in_cuda(thread))
    return {unknown, {.gpu = true, .network = true}};
  if (thread.state == RunState::running && !call) return {program, {.load = true}};
  // It may wait for a thread that waits for a disk or a server.
  const bool may_wait_outside = std::ranges::any_of(last.process->threads, [&](const Thread& one) {
    return waits_for_outside(one) && (&one == &thread || (!one.python.empty() && !service_of(one)));
  });
  if (may_wait_outside || (!call && is_asleep(thread)))
    return {unknown, {.network = true, .storage = true, .load = true}};
  return {program, {.storage = true}};
}

// Ranks that were all seen, or that can only be on one host, fail to meet by their settings.
bool is_set_up_wrongly(const Fact& fact, const Job& job) {
  if (fact.verdict) return fact.strength == Strength::stated;
  const RankSet& culprits = fact.finding.culprits;
  return (!culprits.empty() && culprits.without(job.ranks()).empty()) ||
         (!job.members.empty() && std::ranges::all_of(job.members, [](const Member& one) {
           const auto& store = one.trace().store;
           return store && (store->host == "localhost" || store->host.starts_with("127."));
         }));
}

Suspicion suspicion_of(const Fact& fact, const JobFacts& facts, const Member* culprit,
                       std::string_view error) {
  using enum FaultOrigin;
  const bool is_alive = culprit != nullptr && !culprit->is_imported();
  switch (fact.finding.cause) {
    case Cause::ended_from_outside:
    case Cause::stale_process:
    case Cause::rank_stopped:
      return {outside};
    case Cause::rank_killed:
      return suspicion_of_death(fact.finding, culprit, error);
    case Cause::rank_exited:
      return suspicion_of_exit(fact, facts.job, culprit, error);
    case Cause::device_error:
      return suspicion_of_error(error).value_or(Suspicion{unknown, any_part});
    case Cause::rank_blocked:
    case Cause::rank_busy:
      return is_alive ? suspicion_of_delay(follow_wait_chain(*culprit).back())
                      : Suspicion{unknown, any_part};
    case Cause::rendezvous:
      if (holds(error, "already in use")) return {unknown};
      return is_set_up_wrongly(fact, facts.job) ? Suspicion{program}
                                                : Suspicion{unknown, {.network = true}};
    case Cause::rank_absent:
      return {unknown, any_part};
    case Cause::transport_stall:
      // Only data that is stuck on a link holds the job. The rest are symptoms.
      return {
          fact.effect == Effect::holds && !facts.network.stuck_links.empty() ? machine : unknown,
          {.gpu = true, .network = true}};
    default:  // The ranks' calls differ, unless that is only guessed from an error.
      return fact.strength > Strength::echo || !fact.verdict ? Suspicion{program}
                                                             : Suspicion{unknown, any_part};
  }
}

bool is_starved(const Member& member) {
  constexpr double starved_share = 0.25;
  const Thread* thread = follow_wait_chain(member).back().thread;
  return thread != nullptr && thread->state == RunState::running && thread->cpu_share &&
         *thread->cpu_share < starved_share;
}

}  // namespace

Trouble trouble_of(const Fact& fact, const JobFacts& facts, std::span<const Statement> statements) {
  const RankSet& culprits = fact.finding.culprits;
  const Member* culprit = culprits.empty() ? nullptr : facts.job.member(culprits.front());
  Trouble trouble{.error = error_of(fact, culprit, statements)};
  trouble.suspicion = suspicion_of(fact, facts, culprit, trouble.error);
  trouble.is_starved =
      culprit != nullptr && trouble.suspicion.suspects.load && is_starved(*culprit);
  return trouble;
}

}  // namespace ddpdiag
