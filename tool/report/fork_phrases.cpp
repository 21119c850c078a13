#include "tool/report/fork_phrases.h"

#include <fmt/core.h>

#include <algorithm>

#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

std::string holdings_of(const Finding& finding, const std::string& name, const RankSet& ranks) {
  constexpr int max_holdings = 3;
  std::string text;
  for (int count = 0; const RankValue& one : finding.values) {
    const RankSet holders = one.name == name ? ranks.without(ranks.without(one.ranks)) : RankSet{};
    if (holders.empty()) continue;
    if (holders == ranks) return one.value;
    if (++count > max_holdings) return text + " or ...";
    text += fmt::format("{}{} ({})", text.empty() ? "" : " or ", one.value, holders.text());
  }
  return text;
}

}  // namespace

std::string parted_at(const Finding& finding) {
  return "They parted at " + short_place(finding.fork.value_or(Location{}));
}

std::string values_beside(const Finding& finding, const Row& row) {
  std::string text;
  for (const RankValue& one : finding.values) {
    if (&*std::ranges::find(finding.values, one.name, &RankValue::name) != &one) continue;
    const std::string holdings = holdings_of(finding, one.name, row.ranks);
    if (!holdings.empty())
      text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", one.name, holdings);
  }
  return text;
}

}  // namespace ddpdiag
