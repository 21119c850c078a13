// CUDA or NCCL returned an error on a rank, and the others wait for it.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/failure.h"
#include "analyzers/libraries/nccl.h"
#include "inject/shared/cuda_errors.h"

namespace ddpdiag {
namespace {

// Programs try CUDA calls that may fail, as autotuning does. Such an error stopped the rank only if
// the rank then failed, and for no other stated reason.
bool was_survived(const JobFacts& facts, const Member& member, const Incident& error) {
  if (error.function.starts_with("nccl") || is_sticky_cuda_error(error.code)) return false;
  const auto failure = std::ranges::find(facts.failures, &member, &Failure::member);
  if (failure == facts.failures.end()) return true;
  return failure->exception && failure->exception->message.find(error.message) == std::string::npos;
}

// An error that the rank got over, or that only reports a peer's, is no cause.
bool stopped_by_own_error(const JobFacts& facts, const Member& member) {
  const auto& error = member.trace().device_error;
  if (!error || is_peers_error(*error)) return false;
  const bool called_since =
      std::ranges::any_of(member.trace().communicators, [&](const Communicator& one) {
        return !one.collectives.empty() && one.collectives.back().state == CallState::finished &&
               member.trace().start_of(one.collectives.back()).time > error->time &&
               error->time > 0;
      });
  if (called_since || was_survived(facts, member, *error)) return false;
  if (!facts.failures.empty()) return facts.failures.front().member == &member;
  const WaitEdge* edge = facts.graph.edge_of(member.rank);
  return facts.graph.roots.contains(member.rank) ||
         (facts.graph.roots.empty() && (edge != nullptr || member.ended_badly()));
}

}  // namespace

Explanation device_error(const JobFacts& facts) {
  const Member* first = nullptr;
  for (const Member& member : facts.job.members) {
    if (!stopped_by_own_error(facts, member)) continue;
    const auto time = [](const Member& one) {
      return one.trace().device_error.value_or(Incident{}).time;
    };
    if (first == nullptr || (first->snapshot == member.snapshot && time(member) < time(*first)))
      first = &member;
  }
  if (first == nullptr) return std::nullopt;
  const Incident error = first->trace().device_error.value_or(Incident{});
  const Stack& site = first->trace().site(error.site);
  const bool is_nccl = error.function.starts_with("nccl");

  Finding finding{Cause::device_error, {first->rank}};
  finding.summary =
      fmt::format("{} failed on rank {}: {}.", error.function, first->rank, error.message);
  add_lines(finding, *first, site);
  finding.evidence.push_back(
      fmt::format("It returned error {}, on {}{}.", error.code, first->snapshot->host,
                  user_frames(site).empty() ? "" : ", at " + place_of(site)));
  if (!is_nccl && is_sticky_cuda_error(error.code))
    finding.evidence.emplace_back(
        "CUDA reports a kernel's fault at a later call, so the faulty line may be an earlier one.");
  add_aftermath(finding, facts);
  finding.fix = is_nccl ? "run again with NCCL_DEBUG=INFO and read that rank's first WARN line."
                        : "run again with CUDA_LAUNCH_BLOCKING=1 to get the faulty line. If the "
                          "error stays with one GPU, check `nvidia-smi -q` and `dmesg`.";
  return Fact{finding, Strength::recorded, at(point::in_wait, finding.culprits)};
}

}  // namespace ddpdiag
