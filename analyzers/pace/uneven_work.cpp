#include "analyzers/pace/uneven_work.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/pace/samples.h"

namespace ddpdiag {
namespace {

constexpr std::size_t fewest_rounds = 10;
// Ranks differ by less than this through scheduling alone.
constexpr Seconds least_wait_per_round = 0.005;

// A call takes the last rank only the time of the transfer. What the others wait longer is lost.
struct Losses {
  struct OfRank {
    Seconds sum = 0;
    std::array<Seconds, 2> longest{};  // These may be one-offs.
    Seconds next_longest = 0;
    std::size_t times_last = 0;
  };
  std::vector<OfRank> by_end;
  std::size_t rounds = 0;

  void add_round(std::span<const Seconds> waits) {
    by_end.resize(waits.size());
    const auto shortest = std::ranges::min_element(waits);
    ++by_end[shortest - waits.begin()].times_last;
    ++rounds;
    for (std::size_t end = 0; end < waits.size(); ++end) {
      Seconds lost = waits[end] - *shortest;
      for (Seconds& longest : by_end[end].longest) {
        if (lost > longest) std::swap(lost, longest);
      }
      by_end[end].sum += lost;
      by_end[end].next_longest = std::max(by_end[end].next_longest, lost);
    }
  }

  // What even the rank that loses least does lose: a rank that is always last makes it 0.
  [[nodiscard]] Seconds shared() const {
    const Seconds least = std::ranges::min(by_end, {}, &OfRank::sum).sum;
    return rounds >= fewest_rounds && least >= least_wait_per_round * static_cast<double>(rounds)
               ? least
               : 0;
  }

  // What evening out the work would save. The longest waits count as much as the next.
  [[nodiscard]] Seconds mean() const {
    Seconds sum = 0;
    for (const OfRank& rank : by_end) sum += rank.sum + 2 * rank.next_longest;
    return sum / static_cast<double>(by_end.size());
  }
};

// The latest part of a trace, in which every call has its start.
std::span<const CallStart> latest_starts(const Trace& trace, Seconds from) {
  constexpr std::ptrdiff_t most_calls = 8192;
  constexpr std::uint64_t widest_gap = 8;  // A call that was withdrawn leaves one.
  const auto end = trace.starts.end();
  auto first = end;
  while (first != trace.starts.begin() && end - first < most_calls && first[-1].time >= from &&
         (first == end || first->order - first[-1].order < widest_gap))
    --first;
  return {first, end};
}

std::map<SiteId, Losses> losses_in(const Group& group, std::uint64_t from_order, bool by_duration) {
  std::map<SiteId, Losses> losses;
  std::vector<Seconds> waits;
  for (const Call& call : group.ends.front().communicator->collectives) {
    if (call.order < from_order) continue;
    waits.clear();
    for (const GroupEndpoint& end : group.ends) {
      const Call* own = end.collective(call.seq);
      const CallStart start = own != nullptr ? end.member->trace().start_of(*own) : CallStart{};
      if (start.order == 0 || own->state != CallState::finished) break;
      waits.push_back(by_duration ? start.duration : start.waited);
    }
    if (waits.size() == group.ends.size() && std::ranges::max(waits) > 0)
      losses[call.site].add_round(waits);
  }
  return losses;
}

UnevenWork by_calls(const Job& job, const TiedRanks& ranks) {
  struct Shares {
    double shared = 0;
    double mean = 0;
    Seconds origin = 0;
  };
  std::unordered_map<const Member*, Shares> shares;
  for (const WaitHistory* rank : ranks) shares[rank->member].origin = rank->origin;
  UnevenWork uneven;
  for (const Group& group : job.groups) {
    const Member* first = group.ends.front().member;
    if (group.ends.size() < 2 || !shares.contains(first)) continue;
    const std::span<const CallStart> starts =
        latest_starts(first->trace(), shares.at(first).origin);
    if (starts.empty()) continue;
    const Seconds span = starts.back().time - starts.front().time;
    Shares in_group;
    for (const auto& [site, losses] :
         losses_in(group, starts.front().order, ranks[0]->basis >= Basis::call_times)) {
      const double share = span > 0 ? losses.shared() / span : 0;
      in_group.shared += share;
      if (share > 0) in_group.mean += losses.mean() / span;
      if (share <= uneven.lost_share) continue;
      uneven = {share,
                0,
                first,
                first->trace().site(site),
                losses.rounds,
                std::ranges::max(losses.by_end, {}, &Losses::OfRank::times_last).times_last};
    }
    for (const GroupEndpoint& end : group.ends) {
      if (in_group.shared == 0 || !shares.contains(end.member)) continue;
      shares[end.member].shared += in_group.shared;
      shares[end.member].mean += in_group.mean;
    }
  }
  uneven.lost_share = uneven.mean_share = 1;
  for (const auto& [member, share] : shares) {
    uneven.lost_share = std::min(uneven.lost_share, share.shared);
    uneven.mean_share = std::min(uneven.mean_share, share.mean);
  }
  return uneven;
}

// The stages of a pipeline wait for each other by design, which samples cannot tell from this.
UnevenWork by_samples(const TiedRanks& ranks) {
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
                           static_cast<double>(rank->points.size());
      least = std::min(least, share);
      sum += share;
    }
    total += least;
    if (least > 0) mean += sum / static_cast<double>(ranks.size());
    if (least > uneven.lost_share) uneven = place.example;
  }
  const bool is_measurable = total * ranks[0]->step_time().value_or(0) >= least_wait_per_round;
  uneven.lost_share = is_measurable && !has_transfers ? total : 0;
  uneven.mean_share = mean;
  return uneven;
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

std::optional<UnevenWork> find_uneven_work(const Job& job, const TiedRanks& ranks,
                                           bool has_slow_ranks) {
  constexpr Seconds shortest_span = 2.5;
  const auto is_out = [](const WaitHistory* rank) {
    return rank->wait_share() < least_lost_share || rank->span() < shortest_span;
  };
  if (std::ranges::any_of(ranks, is_out)) return std::nullopt;
  UnevenWork uneven = ranks[0]->basis == Basis::samples ? by_samples(ranks) : by_calls(job, ranks);
  const double scheduling = lost_to_scheduling(ranks);
  if (uneven.member == nullptr || uneven.lost_share - scheduling < least_lost_share)
    return std::nullopt;
  // What the others lose more than a slow rank does is in that rank's figure.
  uneven.lost_share =
      std::min(has_slow_ranks ? uneven.lost_share : uneven.mean_share, 0.99) - scheduling;
  return uneven;
}

}  // namespace ddpdiag
