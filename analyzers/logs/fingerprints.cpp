#include "analyzers/libraries/fingerprints.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"
#include "analyzers/model/sides.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

struct Caller {
  Fingerprint call;
  const Statement* own_error = nullptr;
};

bool is_mismatch(const Statement& statement) {
  return holds(statement.text, "Detected mismatch between collectives");
}

// By rank. An error counts in its group's ranks, which are the job's unless a label shows
// otherwise.
std::map<Rank, Caller> callers_of(const LoggedJob& log) {
  std::vector<std::pair<const Statement*, std::vector<Fingerprint>>> errors;
  bool is_subgroup = false;
  for (const Statement& statement : log.statements) {
    if (!is_mismatch(statement)) continue;
    std::vector<Fingerprint> prints = fingerprints_in(statement.text);
    if (prints.empty()) continue;
    is_subgroup |=
        statement.rank >= 0 && !statement.inferred && statement.rank != prints[0].group_rank;
    errors.emplace_back(&statement, std::move(prints));
  }
  std::map<Rank, Caller> callers;
  for (const auto& [statement, prints] : errors) {
    const Rank rank = is_subgroup ? statement->rank : prints[0].group_rank;
    if (rank < 0) continue;
    if (Caller& own = callers[rank]; own.own_error == nullptr || own.own_error->stack.empty())
      own = {prints[0], statement};
    if (prints.size() > 1 && !is_subgroup)
      callers.try_emplace(prints[1].group_rank, Caller{prints[1]});
  }
  if (is_subgroup) return callers;
  // Each rank compares itself with the others in order, so those before the one it names agree.
  for (const auto& [statement, prints] : errors) {
    constexpr Rank most = 4096;
    const Rank first_other = prints.size() > 1 ? std::min(prints[1].group_rank, most) : 0;
    for (Rank rank = 0; rank < first_other; ++rank) callers.try_emplace(rank, Caller{prints[0]});
  }
  return callers;
}

}  // namespace

std::optional<Fact> fact_of_fingerprints(const LoggedJob& log) {
  const std::map<Rank, Caller> callers = callers_of(log);
  std::map<std::pair<std::string, std::string>, RankSet> sides;
  for (const auto& [rank, caller] : callers)
    sides[{caller.call.operation, caller.call.arguments}].insert(rank);
  if (sides.size() < 2) return std::nullopt;

  Finding finding{Cause::collective_mismatch};
  for (const auto& [call, ranks] : sides) finding.rows.push_back({ranks, call.first, call.second});
  std::ranges::stable_sort(finding.rows, {}, [](const Row& row) { return row.ranks.size(); });
  const Row& odd = finding.rows.front();
  const Row& usual = finding.rows.back();
  const auto [minority, is_tie] = minority_of(sides);
  finding.culprits = minority;
  for (Row& row : finding.rows) {
    finding.victims.insert(row.ranks.without(minority));
    for (const Rank rank : row.ranks) {
      if (callers.at(rank).own_error == nullptr || row.location) continue;
      Statement error = *callers.at(rank).own_error;
      error.rank = rank;
      row.location = location_of(error);
      add_locations(finding, error);
    }
  }
  const auto call_of = [](const Row& row) {
    return row.arguments.empty() ? row.action : row.action + " on " + row.arguments;
  };
  finding.summary = fmt::format("{} called {} where {} called {}.", odd.ranks.text(), call_of(odd),
                                usual.ranks.text(), call_of(usual));
  finding.evidence.emplace_back(
      "The log says: Detected mismatch between collectives on ranks. Every rank raises that, so "
      "the one that the launcher lists first need not be at fault.");
  if (is_tie) finding.evidence.emplace_back("The log shows as many ranks on either side.");
  finding.fix = odd.action == usual.action
                    ? "give the tensor one shape and type on every rank: pad it, drop the last "
                      "short batch, or exchange the sizes first."
                    : "make every rank call the same collectives in the same order: look for a "
                      "branch, or a number of steps, that differs between ranks.";
  return Fact{.finding = finding,
              .strength = Strength::stated,
              .when = at(point::after_calls, minority),
              .is_comparison = true,
              .line = std::ranges::find_if(log.statements, is_mismatch) - log.statements.begin(),
              .verdict = Verdict::failed};
}

}  // namespace ddpdiag
