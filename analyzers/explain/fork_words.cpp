#include "analyzers/explain/fork_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

std::string place_of_line(const ForkLine& line) {
  return short_place(Frame{line.location.file, line.location.line});
}

void put_first(Finding& finding, Location location, const Parting& parting) {
  constexpr std::size_t most = 8;
  if (!finding.culprits.contains(location.rank) && !parting.makers.empty())
    location.rank = parting.makers.front();
  std::erase_if(finding.locations, [&](const Location& other) {
    return other.line == location.line && other.file == location.file;
  });
  finding.locations.insert(finding.locations.begin(), std::move(location));
  finding.locations.resize(std::min(finding.locations.size(), most));
}

// Ranks cannot agree on which of them is the first.
bool tests_rank(const std::string& condition) {
  return holds_any(condition, {"rank", "RANK", "is_main", "is_master", "_process_zero"});
}

const char* verb_of(Jump jump) {
  if (jump == Jump::next_turn) return "skip the rest of the turn";
  if (jump == Jump::leaves_loop) return "leave the loop";
  return jump == Jump::returns ? "return" : "exit";
}

}  // namespace

void add_fork(Finding& finding, const Parting& parting) {
  if (const ForkLine* fork = parting.fork()) {
    put_first(finding, fork->location, parting);
    finding.fork = finding.locations.front();
    finding.values = fork->values;
    return;
  }
  constexpr std::size_t max_candidates = 4;
  const auto& all = parting.candidates;
  if (all.empty()) return;
  const std::span shown = std::span{all}.first(std::min(all.size(), max_candidates));
  std::string places;
  for (const ForkLine& line : shown) {
    places += (places.empty() ? "" : ", or at ") + place_of_line(line);
    if (!line.location.source.empty()) places += fmt::format(" `{}`", line.location.source);
    // One name may mean another variable at each line.
    const std::vector<RankValue> earlier = finding.values;
    std::ranges::copy_if(line.values, std::back_inserter(finding.values),
                         [&](const RankValue& one) {
                           return std::ranges::count(earlier, one.name, &RankValue::name) == 0;
                         });
  }
  if (all.size() > shown.size())
    places += ", or at " + counted(all.size() - shown.size(), "other line");
  finding.evidence.push_back(fmt::format("They may have parted at {}.", places));
  for (auto line = shown.rbegin(); line != shown.rend(); ++line)
    put_first(finding, line->location, parting);
}

std::optional<std::string> fix_at_fork(const Parting& parting) {
  const ForkLine* fork = parting.fork();
  if (fork == nullptr) return std::nullopt;
  const std::string place = place_of_line(*fork);
  const std::string agree =
      fork->condition.empty()
          ? "let the ranks agree on the test at " + place
          : fmt::format("let the ranks agree on `{}` at {}", fork->condition, place);
  switch (fork->kind) {
    case GateKind::branch:
      if (parting.is_swap)
        return fmt::format("make the calls in the same order on both arms of {}.", place);
      if (fork->call_line == fork->location.line)
        return agree + ", or make that line's call on all of them.";
      if (tests_rank(fork->condition))
        return fmt::format(
            "let all ranks of its group run line {}, or none: the test at {} depends on the rank.",
            fork->call_line, place);
      return fmt::format("{}, or run line {} on all of them.", agree, fork->call_line);
    case GateKind::exit:
      if (tests_rank(fork->condition))
        return fmt::format("let no rank {} at {} unless all do: line {} needs its whole group.",
                           verb_of(fork->jump), place, fork->call_line);
      return fmt::format("{}, so that all of them {} or none does.", agree, verb_of(fork->jump));
    case GateKind::loop:
      return fmt::format("give the loop at {} the same number of turns on every rank.", place);
    case GateKind::attempt:
      return fmt::format(
          "let the ranks agree on whether the block at {} failed, before any runs line {}.", place,
          fork->call_line);
    case GateKind::handler:
      break;
  }
  return fmt::format(
      "fix the exception at {}, or let the ranks agree on whether one was raised before their next "
      "call.",
      place);
}

}  // namespace ddpdiag
