#include "analyzers/pace/input_wait.h"

#include <algorithm>
#include <cmath>

#include "analyzers/libraries/library_code.h"
#include "analyzers/pace/lateness.h"
#include "analyzers/pace/samples.h"

namespace ddpdiag {
namespace {

struct InputWait {
  double share = 0;
  double samples = 0;
  std::size_t times = 0;  // How often it was seen to begin.
};

// Of two ranks whose loaders are almost as slow, the faster one waits for its peer instead, while
// its workers get ahead. They hardly rest, and it would wait for them if its peer were on time.
InputWait wait_of(const WaitHistory& rank) {
  const Profile& profile = *profile_of(*rank.member);
  std::vector<bool> loads;
  for (const Stack& stack : profile.stacks) loads.push_back(is_at(stack, LibraryCode::loader));
  const WaitTest is_waiting{*rank.member};
  InputWait wait;
  double loading = 0;
  double working = 0;
  bool was_loading = false;
  for (const StackSample& sample : rank.samples()) {
    const bool is_loading = sample.stack < loads.size() && loads[sample.stack];
    ++wait.samples;
    loading += is_loading ? 1 : 0;
    working += is_loading || is_waiting(sample) ? 0 : 1;
    wait.times += is_loading && !was_loading ? 1 : 0;
    was_loading = is_loading;
  }
  wait.share = std::max(loading / wait.samples, rank.workers_busy_share() - working / wait.samples);
  return wait;
}

}  // namespace

std::optional<double> input_wait_of(const TiedRanks& ranks) {
  std::vector<InputWait> waits;
  for (const WaitHistory* rank : ranks) {
    if (rank->samples().empty() || rank->span() < shortest_observation) return std::nullopt;
    waits.push_back(wait_of(*rank));
  }
  if (waits.empty() || std::ranges::max(waits, {}, &InputWait::times).times < fewest_late_stretches)
    return std::nullopt;
  // What all ranks wait is the least of their waits. Those that only chance sets apart from it
  // are measurements of the same.
  const InputWait least = std::ranges::min(waits, {}, &InputWait::share);
  const double error = std::sqrt(least.share * (1 - least.share) / least.samples);
  std::erase_if(waits, [&](const InputWait& one) { return one.share > least.share + 4 * error; });
  double share = 0;
  for (const InputWait& one : waits) share += one.share / static_cast<double>(waits.size());
  if (share - error < least_lost_share ||
      share * ranks.front()->step_time().value_or(1) < least_delay_per_step)
    return std::nullopt;
  return std::min(share, 0.99);
}

}  // namespace ddpdiag
