#include "analyzers/pace/slow_ranks.h"

#include <algorithm>

#include "analyzers/pace/samples.h"

namespace ddpdiag {
namespace {

// Names a suspect, or the first lane of a role, as the worst.
void describe_worst(SlowRanks& slow, const Schedule& schedule, const Suspect& suspect) {
  const Lane& lane = schedule.lanes[lanes_of(schedule, suspect).front()];
  std::vector<const Lane*> peers;
  TiedRanks histories;
  for (const std::size_t peer : suspect.peers) {
    peers.push_back(&schedule.lanes[peer]);
    histories.push_back(peers.back()->rank);
  }
  slow.worst = lane.rank;
  slow.peer = histories.front();
  slow.own_share = std::min(suspect.own_work / slow.observed, 1.0);
  slow.peers_share = std::min(suspect.peers_work / slow.observed, 1.0);
  slow.period = late_period(*lane.rank, histories);
  slow.lines = lines_of_slow_rank(lane, peers, slow.period, slow.lost_share);
}

bool polls(const SlowRanks& slow) {
  return slow.lines && !slow.lines->empty() &&
         is_polling(*slow.worst->member, slow.lines->front().stack);
}

// A rank that polls, as for a file that a slow rank writes, is as late as that one. If no other
// rank is slow, it polls for something outside the job, and is the one to look at.
std::vector<const Suspect*> without_pollers(SlowRanks& slow, const Schedule& schedule,
                                            const Delay& delay) {
  constexpr std::size_t most_examined = 64;
  std::vector<const Suspect*> all;
  std::vector<const Suspect*> kept;
  for (const Suspect& suspect : delay.suspects) {
    all.push_back(&suspect);
    const bool is_examined = suspect.lane && all.size() <= most_examined;
    if (is_examined) describe_worst(slow, schedule, suspect);
    if (is_examined && polls(slow)) {
      slow.pollers.insert(slow.worst->member->rank);
    } else {
      kept.push_back(&suspect);
    }
  }
  if (!kept.empty()) return kept;
  slow.pollers = {};
  return all;
}

// Replicas of a stage that share no collective are roles of their own.
bool is_whole_stage(const Schedule& schedule, std::size_t role) {
  const int stage = schedule.roles[role].stage;
  return stage != no_stage && std::ranges::count(schedule.roles, stage, &Role::stage) == 1;
}

// On a host with too few cores for all, which rank goes without one is chance.
double lost_to_crowding(const SlowRanks& slow) {
  constexpr double crowded = 0.03;
  const double own = slow.worst->starved_share();
  const double peers = slow.peer->starved_share();
  const bool is_crowded =
      peers >= crowded && slow.worst->member->host() == slow.peer->member->host();
  return is_crowded ? std::max(0.0, own - peers) : 0;
}

}  // namespace

std::optional<SlowRanks> slow_ranks_of(const Schedule& schedule, const Delay& delay,
                                       Seconds observed) {
  SlowRanks slow{.lost_share = delay.lost_share,
                 .is_further = delay.is_further,
                 .rebalancing_share = delay.rebalancing_share,
                 .observed = observed};
  const std::vector<const Suspect*> culprits = without_pollers(slow, schedule, delay);
  describe_worst(slow, schedule, *culprits.front());
  std::vector<Rank> ranks;
  std::vector<Rank> in_stages;
  for (const Suspect* suspect : culprits) {
    const bool is_stage = !suspect->lane && is_whole_stage(schedule, suspect->role);
    slow.stage_count += is_stage ? 1 : 0;
    for (const std::size_t lane : lanes_of(schedule, *suspect)) {
      ranks.push_back(schedule.lanes[lane].rank->member->rank);
      if (is_stage) in_stages.push_back(ranks.back());
    }
  }
  slow.ranks = RankSet{std::move(ranks)};
  slow.in_stages = RankSet{std::move(in_stages)};
  // The peers cannot go faster than their loaders' workers do.
  slow.lost_share = std::min(slow.lost_share, 1 - slow.peer->workers_busy_share());
  if (slow.lost_share - lost_to_crowding(slow) < least_lost_share ||
      slow.lost_share * slow.worst->step_time().value_or(1) < least_delay_per_step)
    return std::nullopt;
  return slow;
}

}  // namespace ddpdiag
