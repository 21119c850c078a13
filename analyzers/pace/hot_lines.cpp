#include "analyzers/pace/hot_lines.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analyzers/libraries/library_code.h"
#include "analyzers/pace/samples.h"
#include "analyzers/pace/uneven_work.h"

namespace ddpdiag {
namespace {

constexpr std::size_t most_lines = 3;

class LineCounts {
 public:
  void add(const Member& member, const StackSample& sample, bool counts, double weight = 1) {
    total_ += weight;
    if (!counts) return;
    Count& count = by_stack_[{&member, sample.stack}];
    ++count.samples;
    count.asleep += sample.state == SampleState::asleep ? 1 : 0;
  }

  [[nodiscard]] double total() const { return total_; }

  [[nodiscard]] std::map<std::string, HotLine> lines() const {
    std::map<std::string, HotLine> lines;
    std::map<std::string, double> commonest;
    for (const auto& [key, count] : by_stack_) {
      const Stack& stack = key.first->process->profile->stack_of({.stack = key.second});
      const Stack own = user_frames(stack);
      if (own.empty()) continue;
      const std::string place = short_place(own.front());
      HotLine& line = lines[place];
      line.share += count.samples / total_;
      if (count.samples <= commonest[place]) continue;
      commonest[place] = count.samples;
      line = {key.first, stack, line.share, 0, 2 * count.asleep > count.samples};
    }
    return lines;
  }

 private:
  struct Count {
    double samples = 0;
    double asleep = 0;
  };
  std::map<std::pair<const Member*, std::uint32_t>, Count> by_stack_;
  double total_ = 0;
};

// A host that runs ahead is done with the same steps sooner, and the rest counts as waiting.
void count_work(LineCounts& counts, const Lane& lane, const Period& period, const Lane& slow) {
  const WaitHistory& rank = *lane.rank;
  const Profile* profile = profile_of(*rank.member);
  if (profile == nullptr) return;
  const WaitTest is_waiting{*rank.member};
  const double slower = (slow.to - slow.from) / (lane.to - lane.from);
  const double weight = std::isfinite(slower) ? std::max(slower, 1.0) : 1 / rank.time_scale;
  for (const StackSample& sample : profile->samples) {
    const Seconds time = (sample.time - rank.origin) / rank.time_scale;
    if (sample.time >= lane.from && sample.time <= lane.to && time >= period.began.value_or(time) &&
        time <= period.ended.value_or(time))
      counts.add(*rank.member, sample, !is_waiting(sample), weight);
  }
}

std::vector<HotLine> hottest(std::vector<HotLine> lines) {
  std::ranges::stable_sort(lines, std::greater{}, &HotLine::excess);
  if (lines.size() > most_lines) lines.resize(most_lines);
  return lines;
}

std::vector<HotLine> commonest(const LineCounts& counts) {
  constexpr double least_share = 0.15;
  constexpr double fewest_samples = 5;
  std::vector<HotLine> lines;
  for (auto& [place, line] : counts.lines()) {
    if (line.share >= std::max(least_share, fewest_samples / counts.total()))
      lines.push_back(std::move(line));
  }
  return hottest(std::move(lines));
}

}  // namespace

std::optional<std::vector<HotLine>> lines_of_slow_rank(const Lane& slow,
                                                       const std::vector<const Lane*>& others,
                                                       const Period& period, double lost_share) {
  LineCounts own;
  LineCounts peers;
  count_work(own, slow, period, slow);
  for (const Lane* lane : others) count_work(peers, *lane, period, slow);
  if (own.lines().empty() || peers.total() == 0) return std::nullopt;
  std::map<std::string, HotLine> theirs = peers.lines();
  std::vector<HotLine> lines;
  for (auto& [place, line] : own.lines()) {
    const double usual = line.peers_share = theirs[place].share;
    const double pooled =
        (line.share * own.total() + usual * peers.total()) / (own.total() + peers.total());
    const double error = std::sqrt(pooled * (1 - pooled) * (1 / own.total() + 1 / peers.total()));
    if (line.excess() > std::max(2.5 * error, lost_share / 5)) lines.push_back(std::move(line));
  }
  return hottest(std::move(lines));
}

std::vector<HotLine> lines_of_loaders(const TiedRanks& ranks) {
  LineCounts counts;
  for (const WaitHistory* rank : ranks) {
    for (const StackSample& sample : rank->samples()) {
      if (is_at(rank->member->process->profile->stack_of(sample), LibraryCode::loader))
        counts.add(*rank->member, sample, true);
    }
  }
  return commonest(counts);
}

std::vector<HotLine> lines_of_late_arrivals(const TiedRanks& ranks) {
  LineCounts counts;
  for_each_split_sample(ranks, [&](const Member& member, const StackSample& sample, bool waits) {
    if (!waits) counts.add(member, sample, true);
  });
  return commonest(counts);
}

}  // namespace ddpdiag
