#include "tool/collect/sampling/sample_log.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace ddpdiag {

void SampleLog::add(std::uint64_t round, Seconds time, ProbeResult probed) {
  constexpr std::uint64_t whole_rounds = 512;
  if (probed.starved) {
    // A smaller total is another thread's.
    starved_ += std::max(0.0, *probed.starved - last_total_.value_or(*probed.starved));
    last_total_ = probed.starved;
  }
  entries_.push_back({round, time, std::move(probed.stack), probed.state, starved_, probed.worker});
  if (round % (whole_rounds / 4) != 0) return;
  // Twice as far back, every other round is left.
  std::erase_if(entries_, [&](const Entry& entry) {
    return (round - entry.round) >> std::min(std::countr_zero(entry.round), 32) >= whole_rounds;
  });
}

Profile SampleLog::profile(std::size_t most_samples) const {
  Profile profile;
  std::unordered_map<const void*, std::uint32_t> indices;
  for (const Entry& entry : std::span{entries_}.last(std::min(entries_.size(), most_samples))) {
    const auto [index, is_new] = indices.try_emplace(entry.stack.identity());
    if (is_new) {
      const auto equal = std::ranges::find(profile.stacks, entry.stack);
      index->second = static_cast<std::uint32_t>(equal - profile.stacks.begin());
      if (equal == profile.stacks.end()) profile.stacks.push_back(entry.stack);
    }
    profile.samples.push_back(
        {entry.time, index->second, entry.state, entry.starved, entry.worker});
  }
  return profile;
}

}  // namespace ddpdiag
