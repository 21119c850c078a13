#include "analyzers/evidence/stuck_gpus.h"

#include <algorithm>
#include <map>

#include "analyzers/libraries/nccl.h"

namespace ddpdiag {
namespace {

std::uint64_t last_finished(const GroupEndpoint& end) {
  const auto& calls = end.communicator->collectives;
  const auto last = std::find_if(calls.rbegin(), calls.rend(), [](const Call& call) {
    return call.state == CallState::finished && call.op.kind != OpKind::unknown;
  });
  return std::max(end.communicator->last_finished, last == calls.rend() ? 0 : last->seq);
}

}  // namespace

std::vector<StuckGpu> find_stuck_gpus(const Job& job) {
  std::map<Rank, StuckGpu> by_rank;
  for (const Group& group : job.groups) {
    if (group.backend != "nccl" || group.ends.empty()) continue;
    const GroupEndpoint& furthest = *std::ranges::max_element(group.ends, {}, last_finished);
    const std::uint64_t seq = last_finished(furthest);
    for (const GroupEndpoint& end : group.ends) {
      if (end.member->trace().source != TraceSource::flight_recorder || &end == &furthest) continue;
      const auto& calls = end.communicator->collectives;
      const auto held = std::ranges::find_if(calls, [&](const Call& call) {
        return call.state == CallState::pending && call.seq <= seq &&
               call.seq > end.communicator->last_finished &&
               !may_finish_alone(*furthest.communicator, call);
      });
      if (held == calls.end()) continue;
      const StuckGpu stuck{{&group, &end, &*held}, furthest.rank()};
      StuckGpu& known = by_rank.try_emplace(end.rank(), stuck).first->second;
      if (held->order < known.held.call->order) known = stuck;
    }
  }
  std::vector<StuckGpu> all;
  all.reserve(by_rank.size());
  for (const auto& [rank, stuck] : by_rank) all.push_back(stuck);
  return all;
}

}  // namespace ddpdiag
