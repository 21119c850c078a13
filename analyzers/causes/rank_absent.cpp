// A rank never joined, and nothing shows why: only dumps, a host out of reach, or no permission.
#include "analyzers/explain/laggard.h"

namespace ddpdiag {
namespace {

// What it was doing was not seen, or is no longer there to see.
bool is_opaque(const Situation& situation, Rank rank) {
  const Member* member = situation.job.member(rank);
  if (member == nullptr || member->is_imported()) return true;
  if (member->is_gone()) return situation.failures.empty() && member->ended_badly();
  const Thread* main = member->main_thread();
  return !member->is_stopped() && (main == nullptr || main->state == RunState::unknown);
}

}  // namespace

Explanation rank_absent(const Situation& situation) {
  Finding finding{Cause::rank_absent};
  RankSet unseen;
  for (const Rank rank : situation.graph.roots) {
    if (situation.job.member(rank) == nullptr) {
      unseen.insert(rank);
    } else if (is_opaque(situation, rank)) {
      finding.culprits.insert(rank);
    }
  }
  // A rank that was seen not to arrive is evidence. One that was not seen may be waiting too.
  const bool none_seen = finding.culprits.empty();
  if (none_seen && (unseen.empty() || unseen != situation.graph.roots)) return std::nullopt;
  if (none_seen) {
    finding.culprits = unseen;
    finding.summary = fmt::format("{} {} not seen{}.", unseen.text(), unseen.verb("was", "were"),
                                  while_others_wait(situation, unseen));
    finding.evidence.push_back(
        fmt::format("Nothing is known of {}: whether {} made the call, or even started.",
                    unseen.text(), unseen.verb("it", "they")));
    finding.fix =
        "get the missing ranks into the report: run `ddpdiag collect` on their hosts, or add their "
        "dumps.";
  } else {
    finding.summary = fmt::format("{} never made the next call{}.", finding.culprits.text(),
                                  while_others_wait(situation, finding.culprits));
    add_last_call(finding, *situation.job.member(finding.culprits.front()));
    finding.evidence.emplace_back("Nothing that was collected shows what it did after that.");
    finding.fix =
        "look at that rank's own log, and at the code after its last call. `ddpdiag attach` on the "
        "live job shows its line.";
  }
  add_waiters(finding, situation);
  return finding;
}

}  // namespace ddpdiag
