#include "analyzers/explain/loop_words.h"

#include "analyzers/evidence/own_numbers.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/expression.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_exits_shown = 2;

// Returns "a = 1, len(b) = 0", without what the finding has told already.
std::string add_own_values(Finding& finding, const Member& member,
                           const std::map<std::string, std::string>& values) {
  std::string text;
  for (const auto& [name, value] : values) {
    if (std::ranges::count(finding.values, name, &RankValue::name) > 0) continue;
    finding.values.push_back({name, {member.rank}, value});
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

}  // namespace

void add_polling_loop(Finding& finding, const Member& member, const PollingLoop& loop) {
  const std::span exits = std::span{loop.exits}.first(std::min(loop.exits.size(), max_exits_shown));
  for (const Frame& exit : exits)
    finding.evidence.push_back("The loop can be left at " + quote(member, exit));
  if (const std::string values = add_own_values(finding, member, loop.values); !values.empty())
    finding.evidence.push_back(fmt::format("In that loop, rank {} has {}.", member.rank, values));

  if (!loop.has_condition && exits.empty()) return add_lines(finding, member, {loop.header});
  const std::vector<Location> others = std::exchange(finding.locations, {});
  if (loop.has_condition) add_lines(finding, member, {loop.header});
  for (const Frame& exit : exits) add_lines(finding, member, {exit});
  for (Location& own : finding.locations) own.owner = others.empty() ? "" : others.front().owner;
  std::ranges::copy_if(others, std::back_inserter(finding.locations), [&](const Location& other) {
    constexpr std::size_t most = 8;
    return finding.locations.size() < most &&
           std::ranges::none_of(finding.locations, [&](const Location& one) {
             return one.line == other.line && one.file == other.file;
           });
  });
}

std::string what_ends(const Member& member, const PollingLoop& loop) {
  const Outline outline{member.snapshot->sources, loop.header.file};
  const StatementParts parts = split_statement(outline.text_of(*outline.at(loop.header.line)));
  const std::string start = "the loop at " + short_place(loop.header);
  if (loop.has_condition && loop.is_while && !parts.subject.empty())
    return fmt::format("{} goes on while `{}`", start, parts.subject);
  if (loop.exits.empty()) return start + " has not ended";
  return fmt::format("{} has yet to take its exit at {}", start, short_place(loop.exits.front()));
}

std::string add_numbers(Finding& finding, const Member& member, const Link& link) {
  const std::string values = add_own_values(finding, member, numbers_of(member, link));
  return values.empty() ? "" : ", with " + values;
}

}  // namespace ddpdiag
