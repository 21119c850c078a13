// A rank computes or spins while the others wait.
#include "analyzers/causes/causes.h"
#include "analyzers/explain/laggard.h"

namespace ddpdiag {

Explanation rank_busy(const Situation& situation) {
  const auto laggards = find_laggards(situation, Doing::busy);
  if (laggards.empty()) return std::nullopt;
  Finding finding = laggard_finding(Cause::rank_busy, situation, laggards);
  const Member& member = *laggards.front().member;
  const Link& link = laggards.front().chain.front();
  finding.summary = laggard_summary(situation, laggards, [](const Laggard& one) {
    const Link& own = one.chain.front();
    return fmt::format("{} at {}", describe_holdup(*one.member->snapshot, own),
                       place_of(own.own_stack()));
  });
  if (const auto loops = compare_sites(member.snapshot->sources, {}, link.own_stack()).loops;
      !loops.empty()) {
    finding.evidence.push_back("It is inside the loop " + quote(member, loops.back()));
    add_lines(finding, member, {loops.back()});
  }
  finding.fix =
      "if that code can loop for ever, bound it. If it is only slow, share the work between the "
      "ranks, or raise --stall and the group's timeout.";
  return Hypothesis{finding, Stage::delay, Strength::recorded};
}

}  // namespace ddpdiag
