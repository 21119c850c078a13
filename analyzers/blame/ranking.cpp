#include "analyzers/blame/ranking.h"

#include <algorithm>
#include <tuple>

#include "analyzers/progress/idle_time.h"

namespace ddpdiag {
namespace {

// Calls that every rank got past do not hold the job now.
bool is_over(const Hypothesis& hypothesis, const JobFacts& facts) {
  return hypothesis.stage == Stage::divergence && facts.divergence &&
         !facts.divergence->unfinished && !facts.is_deadlocked();
}

bool is_a_ranks_end(const Hypothesis& hypothesis) {
  return hypothesis.stage == Stage::error || hypothesis.stage == Stage::end;
}

bool leads_to(const Hypothesis& earlier, const Hypothesis& later, const JobFacts& facts) {
  if (earlier.stage >= later.stage) return false;
  if (!is_over(earlier, facts) || later.stage > Stage::delay) return true;
  // Wrong data ends ranks, and leaves others a call short. It puts none to sleep.
  return facts.divergence->gave_wrong_data() &&
         (later.stage != Stage::delay || later.finding.cause == Cause::rank_absent);
}

struct Candidate {
  Hypothesis* hypothesis = nullptr;
  bool is_contradicted = false;
  bool follows = false;
  std::size_t waiters = 0;

  [[nodiscard]] auto key() const {
    return std::tuple{is_contradicted, follows, -static_cast<long>(waiters),
                      -static_cast<int>(hypothesis->strength), hypothesis->finding.culprits.size()};
  }
};

}  // namespace

std::vector<Ranked> rank_hypotheses(std::vector<Hypothesis> hypotheses, const JobFacts& facts) {
  std::vector<Candidate> candidates;
  for (Hypothesis& one : hypotheses) {
    const auto leads_to_it = [&](const Hypothesis& other) { return leads_to(other, one, facts); };
    const auto is_unexplained = [&](const Hypothesis& other) {
      return other.stage > one.stage && !leads_to(one, other, facts);
    };
    candidates.push_back(
        {&one, std::ranges::any_of(hypotheses, is_unexplained),
         std::ranges::any_of(hypotheses, leads_to_it),
         hypotheses.size() > 1 ? count_waiters(facts.graph, one.finding.culprits) : 0});
  }
  std::ranges::sort(candidates, {}, [](const Candidate& one) {
    return std::pair{one.key(), one.hypothesis->finding.cause};
  });
  const bool has_wrong_data = facts.divergence && facts.divergence->gave_wrong_data();
  std::vector<Ranked> ranked;
  for (const Candidate& one : candidates) {
    const Hypothesis& hypothesis = *one.hypothesis;
    const bool is_consequence = has_wrong_data && is_a_ranks_end(hypothesis) &&
                                !facts.failures.empty() && !ranked.empty() &&
                                !ranked.back().is_consequence;
    if (one.follows && !is_consequence) continue;
    ranked.push_back({hypothesis.finding, one.follows,
                      !ranked.empty() && one.key() == candidates.front().key()});
  }
  return ranked;
}

}  // namespace ddpdiag
