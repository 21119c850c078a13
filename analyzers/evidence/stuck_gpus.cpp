#include "analyzers/evidence/stuck_gpus.h"

#include <algorithm>
#include <map>

#include "analyzers/libraries/nccl.h"

namespace ddpdiag {
namespace {

// The latest collective that a member finished, of those that need every member.
std::pair<std::uint64_t, Rank> furthest_finished(const Group& group) {
  std::pair<std::uint64_t, Rank> furthest;
  for (const End& end : group.ends) {
    const auto& calls = end.communicator->collectives;
    const auto last = std::find_if(calls.rbegin(), calls.rend(), [&](const Call& call) {
      return call.state == CallState::finished && !may_finish_alone(*end.communicator, call);
    });
    if (last != calls.rend() && last->seq > furthest.first) furthest = {last->seq, end.rank()};
  }
  return furthest;
}

}  // namespace

std::vector<StuckGpu> find_stuck_gpus(const Job& job) {
  std::map<Rank, StuckGpu> by_rank;
  for (const Group& group : job.groups) {
    if (group.backend != "nccl") continue;
    const auto [seq, finished_on] = furthest_finished(group);
    for (const End& end : group.ends) {
      const auto& calls = end.communicator->collectives;
      const auto held = std::ranges::find(calls, CallState::pending, &Call::state);
      if (end.member->trace().source != TraceSource::flight_recorder || held == calls.end() ||
          held->seq > seq || end.rank() == finished_on)
        continue;
      const StuckGpu stuck{{&group, &end, &*held}, finished_on};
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
