// Two threads share a group, and ranks ran them in different orders.
#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"

namespace ddpdiag {
namespace {

std::string name_thread(const std::string& role) {
  return role.empty() ? "the main thread" : fmt::format("the thread running {}()", role);
}

}  // namespace

Explanation thread_race(const JobFacts& facts) {
  if (facts.edit.cause != Cause::thread_race) return std::nullopt;
  const RankClass& odd = facts.edit.culprit();
  const RankClass& usual = facts.edit.peer();
  Finding finding = edit_finding(facts, fork_of(facts));
  finding.summary =
      fmt::format("two threads use {}: {} came first on {}, {} on {}.", odd.group->label(),
                  name_thread(thread_role(odd.site())), odd.ranks.text(),
                  name_thread(thread_role(usual.site())), usual.ranks.text());
  finding.fix =
      "make all collectives from one thread. Or give each thread a group of its own "
      "(`dist.new_group()`), and with NCCL make their calls in one order on every rank.";
  return disagreement(finding, Strength::recorded, facts);
}

}  // namespace ddpdiag
