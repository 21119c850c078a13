#include "analyzers/job/timeouts.h"

#include <algorithm>

#include "analyzers/libraries/pytorch.h"

namespace ddpdiag {
namespace {

// For the error's way up to the program. NCCL's watchdog first waits up to a minute for its dumps.
Seconds timeout_margin(const Process& process) {
  const bool has_watchdog = process.trace.cuda_device && !waits_block_on_nccl(process) &&
                            variable_of(process, "TORCH_NCCL_ASYNC_ERROR_HANDLING") != "0";
  return has_watchdog ? 75 : 10;
}

}  // namespace

Seconds without_pauses(const Snapshot& snapshot, Seconds duration) {
  const Seconds start = snapshot.taken_at - duration;
  for (const Pause& pause : snapshot.pauses)
    duration -= std::max(0.0, std::min(pause.to, snapshot.taken_at) - std::max(pause.from, start));
  return std::max(0.0, duration);
}

std::optional<Seconds> time_left_of(const Member& member, Seconds timeout, Seconds since) {
  if (!(timeout > 0) || !member.process->idle) return std::nullopt;
  const Seconds waited = std::min(*member.process->idle, member.snapshot->taken_at - since);
  return timeout + timeout_margin(*member.process) - without_pauses(*member.snapshot, waited);
}

bool may_time_out(const Member& member, const Wait& wait) {
  return wait.timed && time_left_of(member, wait.timeout, wait.since).value_or(1) > 0;
}

bool may_time_out(const GroupEndpoint& end, const Call& call) {
  return call.timed && time_left_of(*end.member, end.communicator->timeout).value_or(1) > 0;
}

}  // namespace ddpdiag
