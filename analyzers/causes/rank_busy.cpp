// A rank computes or spins while the others wait.
#include "analyzers/causes/causes.h"
#include "analyzers/explain/awaited_rank.h"
#include "analyzers/explain/call_origin.h"
#include "analyzers/explain/loop_words.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {

Explanation rank_busy(const JobFacts& facts) {
  const auto awaited_ranks = find_awaited_ranks(facts, Doing::busy);
  if (awaited_ranks.empty()) return std::nullopt;
  Finding finding = awaited_rank_finding(Cause::rank_busy, facts, awaited_ranks);
  const Member& member = *awaited_ranks.front().member;
  const Link& link = awaited_ranks.front().chain.front();
  finding.summary = awaited_rank_summary(facts, awaited_ranks, [](const AwaitedRank& one) {
    const Link& own = one.chain.front();
    return fmt::format("{}{} at {}", describe_wait_chain(*one.member->snapshot, own),
                       in_module(own.thread), place_of(own.own_stack()));
  });
  if (const auto loops = compare_sites(member.snapshot->sources, {}, link.own_stack()).loops;
      !loops.empty()) {
    finding.evidence.push_back("It is inside the loop " + quote(member, loops.back()));
    add_lines(finding, member, {loops.back()});
  }
  finding.fix =
      "if that code can loop for ever, bound it. If it is only slow, share the work between the "
      "ranks, or raise --stall and the group's timeout.";
  if (const auto loop = find_polling_loop(member, link); loop && loop->is_while) {
    add_polling_loop(finding, member, *loop);
    finding.fix = what_ends(member, *loop) +
                  ". Bound it, or if it is only slow, raise --stall and the group's timeout.";
  }
  return Fact{finding, Strength::recorded, at(point::now, finding.culprits), Effect::symptom};
}

}  // namespace ddpdiag
