#include "analyzers/causes/causes.h"

#include "analyzers/blame/ranking.h"
#include "analyzers/explain/finding_parts.h"

namespace ddpdiag {

std::vector<CauseRule> causes_for(const JobFacts& facts) {
#define LIST(name) name,
  if (facts.condition.verdict == Verdict::unknown) return {};
  if (!facts.is_in_trouble()) return {DDPDIAG_CAUSES_IN_ANY_JOB(LIST)};
  return {DDPDIAG_CAUSES_IN_ANY_JOB(LIST) DDPDIAG_CAUSES_OF_TROUBLE(LIST)};
#undef LIST
}

std::vector<Finding> findings_of(const JobFacts& facts, std::span<const CauseRule> causes) {
  std::vector<Hypothesis> hypotheses;
  for (const CauseRule cause : causes) {
    if (Explanation hypothesis = cause(facts)) hypotheses.push_back(std::move(*hypothesis));
  }
  std::vector<Finding> findings;
  for (auto& [finding, is_consequence, ties_with_first] :
       rank_hypotheses(std::move(hypotheses), facts)) {
    if (!facts.is_in_trouble()) finding.victims = {};
    if (is_consequence) {
      findings.front().evidence.push_back(
          "These calls returned all the same, with wrong data. Later, " + finding.summary);
      finding.fix = "fix the calls above first: this may only follow from their wrong data.";
    } else if (ties_with_first) {
      findings.front().evidence.push_back(
          fmt::format("The evidence speaks as much for {}, below.", name_of(finding.cause)));
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace ddpdiag
