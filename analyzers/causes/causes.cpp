#include "analyzers/causes/causes.h"

#include <algorithm>

namespace ddpdiag {

std::vector<Fact> facts_of_causes(const JobFacts& facts) {
#define DDPDIAG_LIST(cause, name, in_any_job) std::pair{&(cause), in_any_job},
  constexpr std::array extractors{DDPDIAG_CAUSES(DDPDIAG_LIST)};
#undef DDPDIAG_LIST
  if (facts.condition.verdict == Verdict::unknown) return {};
  const auto is_in_part = [&](const auto& place) { return facts.graph.part.contains(place.first); };
  std::vector<Fact> found;
  for (const auto& [extract, in_any_job] : extractors) {
    Explanation fact = in_any_job || facts.is_in_trouble() ? extract(facts) : std::nullopt;
    if (!fact) continue;
    if (!facts.is_in_trouble()) fact->finding.victims = {};
    if (facts.graph.part.empty() || std::ranges::any_of(fact->when, is_in_part))
      found.push_back(std::move(*fact));
  }
  return found;
}

}  // namespace ddpdiag
