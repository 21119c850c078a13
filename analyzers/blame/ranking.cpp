#include "analyzers/blame/ranking.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "analyzers/model/words.h"
#include "analyzers/progress/idle_time.h"

namespace ddpdiag {
namespace {

bool is_symptom(const Fact& fact) { return fact.effect == Effect::symptom; }

bool is_over(const Fact& fact) {
  return fact.effect == Effect::wrong_data || fact.effect == Effect::none;
}

bool clears(const Fact& fact, const Fact& other) {
  const RankSet& accused = other.finding.culprits;
  return !accused.empty() && accused.without(fact.cleared).empty();
}

struct Candidate {
  const Fact* fact = nullptr;
  RankSet waiters;  // For its ranks, through any chain.
  bool follows = false;
  bool leaves_trouble = false;  // It is over, and something else holds the job.

  [[nodiscard]] auto key() const {
    const RankSet& culprits = fact->finding.culprits;
    return std::tuple{leaves_trouble,
                      is_symptom(*fact),
                      -static_cast<int>(fact->strength),
                      culprits.empty(),
                      -static_cast<long>(waiters.size()),
                      culprits.size()};
  }
};

bool is_earlier_on_a_rank(const Fact& one, const Fact& other) {
  return std::ranges::any_of(one.when, [&](const auto& own) {
    const auto theirs = other.when.find(own.first);
    return theirs != other.when.end() && own.second < theirs->second;
  });
}

bool is_awaited_by(const Candidate& one, const Candidate& other) {
  return std::ranges::any_of(other.fact->when, [&](const auto& theirs) {
    return theirs.second >= point::in_wait && one.waiters.contains(theirs.first);
  });
}

bool came_before(const Candidate& one, const Candidate& other) {
  if (one.fact->line && other.fact->line) return one.fact->line < other.fact->line;
  const bool is_earlier = is_earlier_on_a_rank(*one.fact, *other.fact);
  if (is_earlier != is_earlier_on_a_rank(*other.fact, *one.fact)) return is_earlier;
  return is_awaited_by(one, other) && !is_awaited_by(other, one);
}

bool lies_only_at(const Fact& fact, Point point) {
  return !fact.when.empty() &&
         std::ranges::all_of(fact.when, [&](const auto& own) { return own.second == point; });
}

bool leads_to(const Candidate& one, const Candidate& other) {
  const Fact& later = *other.fact;
  switch (one.fact->effect) {
    case Effect::holds:
      return is_symptom(later) || came_before(one, other);
    case Effect::wrong_data:
      // It ends ranks, and leaves others a call short. It puts none to sleep.
      if (is_symptom(later)) return !lies_only_at(later, point::now);
      return came_before(one, other);
    case Effect::none:
      return is_symptom(later) && lies_only_at(later, point::in_wait);
    case Effect::symptom:
      return is_symptom(later) && one.fact->strength > Strength::echo &&
             (came_before(one, other) || clears(*one.fact, later));
  }
  return false;
}

std::vector<Candidate> in_order(std::span<const Fact> found, const WaitGraph& graph) {
  std::vector<Candidate> all;
  all.reserve(found.size());
  for (const Fact& fact : found) {
    std::vector<Rank> ranks;
    ranks.reserve(fact.when.size());
    for (const auto& [rank, point] : fact.when) ranks.push_back(rank);
    all.push_back(
        {&fact, found.size() < 2 ? RankSet{} : waiters_for(graph, RankSet{std::move(ranks)})});
  }
  for (Candidate& one : all) {
    for (const Candidate& other : all) {
      if (&one == &other) continue;
      const bool leads = leads_to(one, other);
      const bool follows = leads_to(other, one);
      one.follows |= follows && !leads;
      one.leaves_trouble |= is_over(*one.fact) && !is_over(*other.fact) && !leads;
    }
  }
  std::ranges::stable_sort(all, {}, [](const Candidate& one) {
    return std::tuple{one.follows, one.key(), name_of(one.fact->finding.cause)};
  });
  return all;
}

bool stands_beside(const Fact& fact, std::span<const Fact> told) {
  if (is_over(fact)) return true;
  // A log does not show who waited for whom, so nothing in it is known to be independent.
  if (fact.verdict || told.front().verdict) return false;
  if (fact.finding.culprits.empty() || (is_symptom(fact) && fact.strength < Strength::majority))
    return false;
  return std::ranges::none_of(told, [&](const Fact& one) { return clears(one, fact); });
}

}  // namespace

std::vector<Fact> rank_facts(std::span<const Fact> found, const JobFacts& facts) {
  const std::vector<Candidate> all = in_order(found, facts.graph);
  bool may_have_crashed =
      facts.divergence && facts.divergence->gave_wrong_data() && !facts.failures.empty();
  std::vector<Fact> told;
  for (const Candidate& one : all) {
    Fact fact = *one.fact;
    if (told.empty()) {
      may_have_crashed &= fact.is_comparison;
    } else if (one.follows) {
      if (!may_have_crashed || fact.effect != Effect::holds || fact.is_comparison || fact.verdict)
        continue;
      may_have_crashed = false;
      told.front().finding.evidence.push_back(
          "These calls returned all the same, with wrong data. Later, " + fact.finding.summary);
      fact.finding.fix = "fix the calls above first: this may only follow from their wrong data.";
    } else if (!stands_beside(fact, told)) {
      continue;
    } else if (one.key() == all.front().key()) {
      told.front().finding.evidence.push_back(
          fmt::format("The evidence speaks as much for {}, below.", name_of(fact.finding.cause)));
    }
    told.push_back(std::move(fact));
  }
  return told;
}

std::vector<Fact> join_parts(std::vector<std::vector<Fact>> parts) {
  std::erase_if(parts, [](const std::vector<Fact>& part) { return part.empty(); });
  std::ranges::stable_sort(parts, {}, [](const std::vector<Fact>& part) {
    return Candidate{&part.front(), part.front().finding.victims}.key();
  });
  std::vector<Fact> told;
  RankSet accused;
  for (std::vector<Fact>& part : parts) {
    for (Fact& fact : part) {
      // That a rank is missing from the evidence may come of the first fault.
      const RankSet& culprits = fact.finding.culprits;
      const bool is_new = !culprits.empty() && culprits.without(accused) == culprits &&
                          fact.finding.cause != Cause::rank_absent;
      if (&part != &parts.front() && !is_new) continue;
      accused.insert(culprits);
      told.push_back(std::move(fact));
    }
  }
  return told;
}

}  // namespace ddpdiag
