#include "analyzers/pace/lateness.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ddpdiag {
namespace {

constexpr Seconds shortest_stretch = 0.2;

using Stretches = std::span<const Stretch>;

Stretch sum_of(Stretches stretches) {
  Stretch sum{stretches.front().from};
  for (const Stretch& one : stretches)
    sum = {sum.from, sum.length + one.length, sum.late + one.late};
  return sum;
}

// The waits of all ranks, compared with those of the half that waits the most.
class WaitComparison {
 public:
  // Of the time from `from` on.
  WaitComparison(TiedRanks ranks, Seconds from) : ranks_{std::move(ranks)} {
    const Seconds to = std::ranges::min(ranks_, {}, &WaitHistory::span)->span();
    std::vector<std::pair<Seconds, const WaitHistory*>> waits;
    for (const WaitHistory* rank : ranks_)
      waits.emplace_back(rank->at(to).waited - rank->at(from).waited, rank);
    std::ranges::sort(waits);
    std::ranges::transform(waits, ranks_.begin(), [](const auto& wait) { return wait.second; });
    // A stretch is at least a step, and a single long wait of the peers lies within one.
    const Seconds least = std::max(shortest_stretch, 0.95 * peer().step_time().value_or(0));
    cuts_.push_back(from);
    for (const PacePoint& point : peer().points) {
      if (point.time >= cuts_.back() + least && point.time <= to) cuts_.push_back(point.time);
    }
    const auto peers = std::span{ranks_}.subspan(ranks_.size() / 2);
    usual_waits_.resize(cuts_.size());
    for (const WaitHistory* one : peers) {
      for (std::size_t at = 0; at < cuts_.size(); ++at)
        usual_waits_[at] += one->at(cuts_[at]).waited / static_cast<double>(peers.size());
    }
  }

  // The one that waits the least comes first.
  [[nodiscard]] const TiedRanks& ranks() const { return ranks_; }
  [[nodiscard]] const WaitHistory& peer() const { return *ranks_[ranks_.size() / 2]; }

  [[nodiscard]] std::vector<Stretch> stretches_of(const WaitHistory& rank) const {
    std::vector<Stretch> stretches;
    for (std::size_t at = 1; at < cuts_.size(); ++at) {
      const Seconds waited = rank.at(cuts_[at]).waited - rank.at(cuts_[at - 1]).waited;
      stretches.push_back({cuts_[at - 1], cuts_[at] - cuts_[at - 1],
                           usual_waits_[at] - usual_waits_[at - 1] - waited});
    }
    return stretches;
  }

 private:
  TiedRanks ranks_;
  std::vector<Seconds> cuts_;
  std::vector<Seconds> usual_waits_;
};

// A checkpoint or a compilation is not "again and again".
std::vector<Stretch> without_one_offs(std::vector<Stretch> stretches) {
  constexpr std::size_t most_one_offs = 2;
  if (stretches.size() <= most_one_offs) return {};
  std::vector<Seconds> delays;
  delays.reserve(stretches.size());
  for (const Stretch& one : stretches) delays.push_back(std::abs(one.late));
  std::ranges::nth_element(delays, delays.begin() + most_one_offs, std::greater{});
  std::erase_if(stretches, [&](const Stretch& one) {
    return std::abs(one.late) > 2 * delays[most_one_offs] + 1e-3;
  });
  return stretches;
}

// The part in which the rank was late, if it was far less so outside it.
std::optional<Stretches> late_part(Stretches all) {
  const Stretch whole = sum_of(all);
  // The run of stretches that gains most over a threshold, which is then set to half of its level.
  Stretches part = all;
  double threshold = std::max(whole.share(), least_lost_share / 2);
  for (int round = 0; round < 3; ++round) {
    Seconds gain = 0;
    Seconds best = 0;
    for (std::size_t first = 0, at = 0; at < all.size(); ++at) {
      if (gain <= 0) std::tie(gain, first) = std::pair{0.0, at};
      gain += all[at].late - threshold * all[at].length;
      if (gain > best) std::tie(best, part) = std::pair{gain, all.subspan(first, at + 1 - first)};
    }
    threshold = std::max(sum_of(part).share(), least_lost_share) / 2;
  }
  const Stretch inside = sum_of(part);
  const Seconds outside = whole.length - inside.length;
  if (all.size() - part.size() < fewest_late_stretches || part.size() < fewest_late_stretches ||
      4 * (whole.late - inside.late) / outside > inside.share())
    return std::nullopt;
  return part;
}

Seconds end_of(Stretches stretches) { return stretches.back().from + stretches.back().length; }

Period period_of(Stretches all) {
  constexpr std::ptrdiff_t margin = 3;
  const auto part = all.empty() ? std::nullopt : late_part(all);
  if (!part) return {};
  Period period{.lost_meanwhile = std::min(sum_of(*part).share(), 0.99)};
  if (part->data() - all.data() >= margin) period.began = part->front().from;
  if (&all.back() - &part->back() >= margin) period.ended = end_of(*part);
  return period;
}

}  // namespace

// The noise is taken from differences between neighbours, which a lasting change hardly adds to.
bool is_beyond_chance(Stretches stretches, std::size_t rank_count) {
  const auto is_late = [](const Stretch& one) { return one.share() > least_lost_share / 2; };
  if (std::cmp_less(std::ranges::count_if(stretches, is_late), fewest_late_stretches)) return false;
  double noise = 0;
  for (std::size_t at = 1; at < stretches.size(); ++at) {
    const auto& [one, next] = std::pair{stretches[at - 1], stretches[at]};
    noise += std::pow(next.share() - one.share(), 2) / (1 / one.length + 1 / next.length);
  }
  const Stretch sum = sum_of(stretches);
  const double error = std::sqrt(noise / static_cast<double>(stretches.size() - 1) / sum.length);
  return sum.length >= shortest_observation &&
         sum.share() > (2.5 + std::sqrt(2 * std::log(rank_count))) * error;
}

std::vector<Stretch> stretches_without_pauses(const TiedRanks& ranks, Seconds from) {
  const WaitComparison comparison{ranks, from};
  return without_one_offs(comparison.stretches_of(*comparison.ranks().front()));
}

Period late_period(const WaitHistory& rank, const TiedRanks& peers) {
  return period_of(without_one_offs(WaitComparison{peers, 0}.stretches_of(rank)));
}

std::optional<Seconds> recent_onset(const TiedRanks& ranks) {
  const Seconds end = std::ranges::min(ranks, {}, &WaitHistory::span)->span();
  const Seconds recent = std::max(2 * shortest_observation, 8 * ranks[0]->step_time().value_or(0));
  if (end < 2 * recent) return std::nullopt;
  const WaitHistory& latest = *std::ranges::min(ranks, {}, [&](const WaitHistory* rank) {
    return rank->at(end).waited - rank->at(end - recent).waited;
  });
  const Period period = late_period(latest, ranks);
  return period.ended ? std::nullopt : period.began;
}

Timeline timeline_of(const TiedRanks& ranks) {
  constexpr std::size_t most_ranks = 8;
  const WaitComparison comparison{ranks, 0};
  const WaitHistory& peer = comparison.peer();
  Timeline timeline;
  for (const Stretch& stretch : comparison.stretches_of(peer)) {
    const Seconds end = stretch.from + stretch.length;
    timeline.ends.push_back(end);
    // Marks count whole steps, so a short stretch is widened to some twenty of them.
    const Seconds margin = std::max(0.0, 10 * peer.step_time().value_or(0) - stretch.length / 2);
    const PacePoint first = peer.at(std::max(0.0, stretch.from - margin));
    const PacePoint last = peer.at(end + margin);
    const bool has_steps = peer.has_steps && last.steps > first.steps;
    timeline.step_times.push_back(has_steps ? (last.time - first.time) / (last.steps - first.steps)
                                            : 0);
  }
  for (const WaitHistory* rank :
       std::span{comparison.ranks()}.first(std::min(ranks.size(), most_ranks))) {
    Timeline::Lateness& lateness =
        timeline.latest.emplace_back(Timeline::Lateness{rank->member->rank});
    for (const Stretch& stretch : comparison.stretches_of(*rank))
      lateness.shares.push_back(std::clamp(stretch.share(), 0.0, 1.0));
  }
  return timeline;
}

}  // namespace ddpdiag
