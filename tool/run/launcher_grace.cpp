#include "tool/run/launcher_grace.h"

#include <algorithm>

namespace ddpdiag {
namespace {

constexpr Seconds time_to_notice_death = 6;
// Peers learn of any exit by their connections, and may fail or go on.
constexpr Seconds time_to_notice_exit = 1.5;
constexpr Seconds time_for_destructors = 15;

// PyTorch's destructors take seconds, and only then is the exit status known.
bool is_busy_exiting(const Process& process) {
  if (!process.python_stacks_read || process.threads.empty()) return false;
  const Thread& main = process.threads.front();
  return main.python.empty() && !is_asleep(main) && process.idle < time_for_destructors;
}

bool has_just_ended(const RankProcess& rank) {
  const auto& ending = rank.process->ending;
  if (!ending) return is_busy_exiting(*rank.process);
  const Seconds patience = ending->exit_code == 0 ? time_to_notice_exit : time_to_notice_death;
  return rank.snapshot->taken_at - ending->time < patience;
}

bool is_being_ended(const RankProcess& rank) {
  const Process& process = *rank.process;
  return process.state != RunState::gone && process.sent_signal &&
         rank.snapshot->taken_at - process.sent_signal->time < time_to_end_ranks;
}

}  // namespace

bool launcher_may_act(const JobDiagnosis& job) {
  if (std::ranges::any_of(job.ranks, has_just_ended)) return true;
  // With every rank alive, a signal is no launcher's clean-up, and a proof says that its handler
  // has not helped.
  const bool all_live = std::ssize(job.ranks) >= job.world_size &&
                        std::ranges::none_of(job.ranks, [](const RankProcess& rank) {
                          return rank.process->state == RunState::gone;
                        });
  const bool is_deadlock = job.verdict == Verdict::deadlock || job.likely_deadlock;
  return !(all_live && is_deadlock) && std::ranges::any_of(job.ranks, is_being_ended);
}

}  // namespace ddpdiag
