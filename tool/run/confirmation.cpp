#include "tool/run/confirmation.h"

#include <chrono>
#include <thread>

#include "analyzers/progress/proof_check.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

// Whether a rank computes is judged over the time between two snapshots.
constexpr Seconds between_looks_at_stall = 0.3;
constexpr Seconds between_looks_at_proof = 0.1;

}  // namespace

ConfirmedHang confirm(const DiagnosedSnapshots& first,
                      const std::function<std::unique_ptr<DiagnosedSnapshots>()>& look_closely) {
  const auto look_after = [&](const DiagnosedSnapshots& earlier) -> ConfirmedHang {
    const JobDiagnosis& job = earlier.diagnosis.job;
    const Seconds gap = job.proof ? between_looks_at_proof : between_looks_at_stall;
    std::this_thread::sleep_for(
        std::chrono::duration<Seconds>{earlier.own().taken_at + gap - monotonic_now()});
    std::unique_ptr<DiagnosedSnapshots> later = look_closely();
    if (!later || !later->shows_hang()) return {};
    const bool is_proven = later->diagnosis.job.proof && proof_holds(job, later->snapshots);
    return {std::move(later), is_proven};
  };
  ConfirmedHang second = look_after(first);
  // Native stacks may have shown what the first look lacked.
  if (second.seen && !second.is_proven && second.seen->diagnosis.job.proof)
    return look_after(*second.seen);
  return second;
}

}  // namespace ddpdiag
