#include "analyzers/pace/uneven_work.h"

#include <algorithm>
#include <map>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/pace/lateness.h"
#include "analyzers/pace/samples.h"
#include "analyzers/pace/suspects.h"

namespace ddpdiag {
namespace {

// Ranks differ by less than this through scheduling alone.
constexpr Seconds least_wait_per_round = 0.005;

// How the lanes of a team differ from round to round.
struct Spread {
  std::span<const std::size_t> team;
  Seconds sum = 0;  // Of what the longest lane of each round works more than the mean.
  std::size_t most_often = 0;
};

Spread spread_of(const Schedule& schedule, const Work& work, std::span<const std::size_t> team) {
  std::vector<std::pair<Seconds, std::size_t>> longest(schedule.rounds.size());
  Spread spread{team};
  for (const std::size_t lane : team) {
    const std::vector<Seconds> rounds = work_by_round(schedule, work[lane]);
    for (std::size_t round = 0; round < rounds.size(); ++round) {
      longest[round] = std::max(longest[round], {rounds[round], lane});
      spread.sum -= rounds[round] / static_cast<double>(team.size());
    }
  }
  std::map<std::size_t, std::size_t> counts;
  for (const auto& [length, lane] : longest) {
    spread.sum += length;
    spread.most_often = std::max(spread.most_often, ++counts[lane]);
  }
  return spread;
}

// Of the call before which the team's lanes differ the most.
SiteId most_uneven_site(const Work& work, const Role& role, std::span<const std::size_t> team) {
  const std::vector<float> mean = mean_work(work, team);
  std::vector<float> longest = mean;
  for (const std::size_t lane : team) {
    std::ranges::transform(longest, work[lane], longest.begin(),
                           [](float one, float other) { return std::max(one, other); });
  }
  std::map<SiteId, Seconds> sums;
  for (std::size_t piece = 0; piece < mean.size(); ++piece)
    sums[role.pieces[piece].site] += longest[piece] - mean[piece];
  return std::ranges::max_element(sums, {}, [](const auto& one) { return one.second; })->first;
}

struct SampledLoss {
  UnevenWork least;       // What even the rank that waits least does lose.
  double mean_share = 0;  // With what some ranks lose more than others.
};

// The stages of a pipeline wait for each other by design, which samples cannot tell from this.
SampledLoss by_samples(const TiedRanks& ranks) {
  struct Place {
    std::map<const Member*, std::size_t> samples;
    UnevenWork example;
  };
  std::map<std::string, Place> places;
  bool has_transfers = false;
  for_each_split_sample(ranks, [&](const Member& member, const StackSample& sample, bool waits) {
    if (!waits) return;
    const Stack& stack = member.process->profile->stack_of(sample);
    has_transfers |= is_transfer(operation_on_stack(stack));
    Place& place = places[place_key(stack)];
    ++place.samples[&member];
    place.example = {.member = &member, .meeting = stack};
  });
  for (const Communicator& communicator : ranks[0]->member->trace().communicators)
    has_transfers |= !communicator.transfers.empty();
  UnevenWork uneven;
  double total = 0;
  double mean = 0;
  for (auto& [key, place] : places) {
    double& least = place.example.lost_share = 1;
    double sum = 0;
    for (const WaitHistory* rank : ranks) {
      const double share = static_cast<double>(place.samples[rank->member]) /
                           static_cast<double>(rank->samples().size());
      least = std::min(least, share);
      sum += share;
    }
    total += least;
    if (least > 0) mean += sum / static_cast<double>(ranks.size());
    if (least > uneven.lost_share) uneven = place.example;
  }
  const bool is_measurable = total * ranks[0]->step_time().value_or(0) >= least_wait_per_round;
  uneven.lost_share = is_measurable && !has_transfers ? total : 0;
  return {uneven, mean};
}

// Ranks that take turns on too few cores wait for each other, and evening them out saves nothing.
// A wait for a GPU spins, and the time in which it lacks a core delays nobody.
double lost_to_scheduling(const TiedRanks& ranks) {
  double sum = 0;
  for (const WaitHistory* rank : ranks) {
    if (rank->samples().empty()) continue;
    const WaitTest is_waiting{*rank->member};
    double working = 0;
    double spinning = 0;
    for (const StackSample& sample : rank->samples()) {
      if (sample.state == SampleState::asleep) continue;
      if (!is_waiting(sample)) {
        ++working;
      } else if (is_waiting.spins()) {
        ++spinning;
      }
    }
    if (working > 0)
      sum += std::min(rank->starved_share() * working / (working + spinning),
                      working / static_cast<double>(rank->samples().size()));
  }
  return sum / static_cast<double>(ranks.size());
}

}  // namespace

void for_each_split_sample(
    const TiedRanks& ranks,
    const std::function<void(const Member&, const StackSample&, bool waits)>& visit) {
  // For each round of a host: whether any rank worked, and whether any waited.
  std::map<std::pair<const Snapshot*, Seconds>, std::array<bool, 2>> rounds;
  struct Seen {
    const Member* member;
    const StackSample* sample;
    const std::array<bool, 2>* round;
    bool waits;
  };
  std::vector<Seen> all;
  for (const WaitHistory* rank : ranks) {
    if (rank->samples().empty()) continue;
    const WaitTest is_waiting{*rank->member};
    for (const StackSample& sample : rank->samples()) {
      std::array<bool, 2>& round = rounds[{rank->member->snapshot, sample.time}];
      all.push_back({rank->member, &sample, &round, is_waiting(sample)});
      round[all.back().waits ? 1 : 0] = true;
    }
  }
  for (const Seen& one : all) {
    if ((*one.round)[0] && (*one.round)[1]) visit(*one.member, *one.sample, one.waits);
  }
}

Work evened_out(Work work, const Teams& teams) {
  for (const std::vector<std::size_t>& team : teams) {
    const SharedList<float> mean = mean_work(work, team);
    for (const std::size_t lane : team) work[lane] = mean;
  }
  return work;
}

std::optional<UnevenWork> uneven_work_in(const Schedule& schedule, const Work& work,
                                         const Teams& teams, double share, Seconds observed) {
  constexpr std::size_t fewest_rounds = 10;
  const std::size_t rounds = schedule.rounds.size();
  if (share < least_lost_share || rounds < fewest_rounds || observed < shortest_observation ||
      share * observed < least_wait_per_round * static_cast<double>(rounds))
    return std::nullopt;
  Spread widest;
  for (const std::vector<std::size_t>& team : teams)
    widest = std::ranges::max(widest, spread_of(schedule, work, team), {}, &Spread::sum);
  // Ranks that take turns within each step, as in `for r in range(size): if r == rank: ...`, have
  // equal work. So have stages that hand over by broadcast.
  if (widest.sum < share * observed / 4) return std::nullopt;
  TiedRanks ranks;
  for (const Lane& lane : schedule.lanes) ranks.push_back(lane.rank);
  share -= lost_to_scheduling(ranks);
  if (share < least_lost_share) return std::nullopt;
  const Role& role = schedule.roles[schedule.lanes[widest.team.front()].role];
  const Member* member = ranks[role.lanes.front()]->member;
  return UnevenWork{share, member, member->trace().site(most_uneven_site(work, role, widest.team)),
                    rounds, widest.most_often};
}

std::optional<UnevenWork> estimate_uneven_work(const TiedRanks& ranks, bool has_slow_ranks) {
  const auto is_out = [](const WaitHistory* rank) {
    return rank->samples().empty() || rank->wait_share() < least_lost_share ||
           rank->span() < shortest_observation;
  };
  if (std::ranges::any_of(ranks, is_out)) return std::nullopt;
  auto [uneven, mean_share] = by_samples(ranks);
  const double scheduling = lost_to_scheduling(ranks);
  if (uneven.member == nullptr || uneven.lost_share - scheduling < least_lost_share)
    return std::nullopt;
  // What the others lose more than a slow rank does is in that rank's figure.
  uneven.lost_share = std::min(has_slow_ranks ? uneven.lost_share : mean_share, 0.99) - scheduling;
  return uneven;
}

}  // namespace ddpdiag
