#include "analyzers/explain/ended_sleeper.h"

#include <algorithm>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

bool stood_still(const Member& member) {
  const Process& process = *member.process;
  const auto& starts = member.trace().starts;
  return process.last_sleep && process.sent_signal && !starts.empty() &&
         starts.back().time + proof_after < process.last_sleep->seen_at &&
         process.last_sleep->seen_at < process.sent_signal->time;
}

}  // namespace

void add_ended_sleeper(std::vector<Fact>& told, const JobFacts& facts) {
  for (const Rank rank : facts.graph.roots) {
    const Member* member = facts.job.member(rank);
    const auto accuses = [&](const Fact& fact) { return fact.finding.culprits.contains(rank); };
    if (member == nullptr || !stood_still(*member) || std::ranges::any_of(told, accuses)) continue;
    Finding finding{Cause::rank_blocked, {rank}};
    for (const WaitEdge& edge : facts.graph.edges) {
      if (edge.awaited == finding.culprits) finding.victims.insert(edge.member->rank);
    }
    if (finding.victims.empty()) continue;
    const Stack& stack = member->process->last_sleep->stack;
    finding.summary = fmt::format(
        "rank {} was waiting for a lock, a queue or an event at {} while {} waited for it.", rank,
        place_of(stack), finding.victims.text());
    finding.evidence = {
        "None of its Python threads could wake by itself, and it made no call from then until it "
        "was ended."};
    add_lines(finding, *member, stack);
    add_hosts(finding, facts.job);
    finding.fix = fmt::format("find what should wake it at {}.", place_of(stack));
    told.push_back({.finding = finding, .strength = Strength::recorded});
    return;
  }
}

}  // namespace ddpdiag
