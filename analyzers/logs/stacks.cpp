#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"
#include "analyzers/model/sides.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

bool may_wait_for_peers(const Stack& stack) {
  return is_in_communication(stack) || phase_of(stack) == Phase::backward ||
         find_frame(stack, "/torch/cuda/", "synchronize") != nullptr;
}

std::string doing(const Stack& stack) {
  if (const OpKind kind = operation_on_stack(stack); kind != OpKind::unknown)
    return std::string{name_of(kind)};
  if (phase_of(stack) == Phase::backward) return "backward()";
  if (is_at(stack, LibraryCode::loader)) return "its DataLoader";
  return stack.front().function == "<module>" ? "its script" : stack.front().function + "()";
}

// Processes at one place, the largest set last. Of equal sets, one that may be waiting is last.
std::vector<Statements> sides_of(const LoggedJob& log) {
  std::map<std::string, Statements> by_place;
  for (const Statement& statement : log.statements) {
    if (statement.kind == StatementKind::stack && !statement.stack.empty())
      by_place[place_key(statement.stack) + doing(statement.stack)].push_back(&statement);
  }
  std::vector<Statements> sides;
  sides.reserve(by_place.size());
  for (auto& [place, side] : by_place) sides.push_back(std::move(side));
  std::ranges::stable_sort(sides, {}, [](const Statements& side) {
    return std::pair{side.size(), may_wait_for_peers(side[0]->stack)};
  });
  return sides;
}

std::string where_is(const Statements& side) {
  const std::string who = who_made(side);
  const bool is_counted = side.size() > 1 && who.starts_with("a process");
  return fmt::format("{} {} in {}{}", is_counted ? fmt::format("{} processes", side.size()) : who,
                     side.size() > 1 ? "are" : "is", doing(side[0]->stack), at_place(*side[0]));
}

// On a GPU, ranks that wait stop at different lines. So a few that are outside communication stand
// out, however many places the others are in.
Statements odd_ones(const std::vector<Statements>& sides) {
  // A process's rank may be unknown, so each stands as its place in `all`.
  Statements all;
  std::vector<RankSet> sets;
  RankSet inside;
  RankSet outside;
  for (const Statements& side : sides) {
    RankSet& set = sets.emplace_back();
    for (const Statement* one : side) {
      set.insert(static_cast<Rank>(all.size()));
      all.push_back(one);
    }
    (may_wait_for_peers(side[0]->stack) ? inside : outside).insert(set);
  }
  RankSet odd = outside;
  if (outside.empty() || is_outnumbered(inside, outside)) odd = minority_of(sets).ranks;
  // Ranks that work are at all sorts of lines.
  if (is_outnumbered(inside, outside) && !is_outnumbered(odd, sets.back())) return {};
  Statements found;
  for (const Rank place : odd) found.push_back(all[place]);
  return found;
}

}  // namespace

std::optional<Fact> fact_of_stacks(const LoggedJob& log) {
  constexpr std::size_t max_told = 4;
  const std::vector<Statements> sides = sides_of(log);
  const Statements odd = sides.size() < 2 ? Statements{} : odd_ones(sides);
  if (odd.empty()) return std::nullopt;
  const Statement& first = *odd.front();
  const auto own = std::ranges::find(sides, &first, [](const Statements& side) { return side[0]; });
  const auto usual = std::ranges::find_if(sides.rbegin(), sides.rend(),
                                          [&](const Statements& side) { return &side != &*own; });

  Finding finding{.culprits = ranks_of(odd), .hosts = hosts_of(odd)};
  finding.summary = fmt::format("{}, while {}.", where_is(*own), where_is(*usual));
  add_locations(finding, first);
  for (const Statements& side : sides) {
    const RankSet ranks = ranks_of(side);
    finding.victims.insert(ranks.without(finding.culprits));
    add_locations(finding, *side[0]);
    if (!ranks.empty()) {
      finding.rows.push_back({ranks, doing(side[0]->stack), "", location_of(*side[0])});
    } else if (&side != &*own && &side != &*usual && finding.evidence.size() < max_told) {
      finding.evidence.push_back(capitalised(where_is(side)) + ".");
    }
  }
  finding.evidence.emplace_back(
      "Stacks show one moment, and no calls. On a GPU a rank may have run on past the call that is "
      "stuck.");
  if (finding.culprits.empty())
    finding.evidence.emplace_back("The dump does not give their ranks.");
  if (may_wait_for_peers(first.stack)) {
    finding.cause = Cause::skipped_collective;
    finding.fix =
        "make every rank take the same path to each collective: look for a branch, or a number of "
        "steps, that differs between ranks. `ddpdiag attach` on the live job compares their calls.";
  } else {
    finding.cause = first.text == "active" ? Cause::rank_busy : Cause::rank_blocked;
    finding.fix =
        "find what holds it at that line. `ddpdiag attach` on the live job shows what it waits "
        "for, and whether it moves.";
  }
  return logged_wait(finding, Strength::hint, point::now);
}

bool stacks_show_wait(const LoggedJob& log) {
  const std::vector<Statements> sides = sides_of(log);
  return sides.size() > 1 && is_in_communication(sides.back()[0]->stack) &&
         sides.back().size() > sides.end()[-2].size();
}

std::optional<std::string> note_on_stacks(const LoggedJob& log) {
  const std::vector<Statements> sides = sides_of(log);
  if (sides.empty()) return std::nullopt;
  return fmt::format(
      "In the stacks, {}, and no process stands out. It takes the stacks of all ranks to find one.",
      where_is(sides.back()));
}

}  // namespace ddpdiag
