#include "analyzers/explain/difference_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/evidence/differences.h"
#include "analyzers/libraries/command_line.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

std::string setting_text(const std::string& name, const std::string& value) {
  constexpr std::size_t longest = 60;
  const bool is_shown = !value.empty() && value.size() <= longest && !holds(value, hidden_value);
  if (name.starts_with('#'))
    return is_shown ? fmt::format("argument `{}`", value) : "argument " + name.substr(1);
  return is_shown ? fmt::format("`{}{}{}`", name, name.starts_with('-') ? ' ' : '=', value)
                  : fmt::format("`{}`", name);
}

std::string difference_text(const Difference& difference) {
  const auto& [kind, name, own, usual, peers] = difference;
  if (kind == SettingKind::source) return "other code in " + name;
  if (!own) return "no " + setting_text(name, *usual);
  if (!usual) return setting_text(name, *own);
  if (kind == SettingKind::version) return fmt::format("{} {} instead of {}", name, *own, *usual);
  const std::string bare = setting_text(name, "");
  const std::string ours = setting_text(name, *own);
  const std::string theirs = setting_text(name, *usual);
  if (ours == bare)
    return "another value of " + (theirs == bare ? bare : bare + " than `" + *usual + '`');
  return theirs == bare ? ours : fmt::format("{} instead of `{}`", ours, *usual);
}

}  // namespace

std::string difference_sentence(const Job& job, const RankSet& odd) {
  const std::vector<Difference> differences = find_differences(job, odd);
  if (differences.empty()) return {};
  RankSet peers = differences.front().peers;
  std::vector<std::string> parts;
  for (const Difference& difference : differences) {
    const RankSet shared = peers.without(peers.without(difference.peers));
    if (shared.empty()) continue;
    peers = shared;
    parts.push_back(difference_text(difference));
  }
  const RankSet seen = odd.without(odd.without(job.ranks()));
  return fmt::format("Unlike {}, {} {} {}.", peers.text(), seen.text(), seen.verb("has", "have"),
                     listed(parts));
}

void add_differences(Finding& finding, const Job& job) {
  std::vector<RankSet> suspects{finding.culprits};
  if (finding.rows.size() == 2) {
    for (const Row& row : finding.rows) {
      if (row.ranks != finding.culprits && row.ranks.without(finding.culprits).empty())
        suspects.insert(suspects.begin() + 1, row.ranks);
    }
  }
  for (const RankSet& odd : suspects) {
    if (std::string sentence = difference_sentence(job, odd); !sentence.empty())
      return finding.evidence.push_back(std::move(sentence));
  }
}

}  // namespace ddpdiag
