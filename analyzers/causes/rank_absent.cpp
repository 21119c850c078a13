// A rank never joined, and nothing shows why: only dumps, a host out of reach, or no permission.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/awaited_rank.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/job/startup.h"
#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/model/sides.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// What it was doing was not seen, or is no longer there to see.
bool is_opaque(const JobFacts& facts, Rank rank) {
  const Member* member = facts.job.member(rank);
  if (member == nullptr || member->is_imported()) return true;
  if (member->is_gone()) return facts.failures.empty() && member->ended_badly();
  const Thread* main = member->main_thread();
  return !member->is_stopped() && (main == nullptr || main->state == RunState::unknown);
}

// A log may name a rank and show none of its calls.
bool is_unseen(const Member* member) {
  return member == nullptr ||
         (member->is_imported() && member->trace().source == TraceSource::none);
}

// It lies at the end of what is known of the absent ranks, or else in the waits for them.
Fact absence(const Finding& finding, const JobFacts& facts) {
  const bool was_seen = std::ranges::any_of(
      finding.culprits, [&](Rank rank) { return !is_unseen(facts.job.member(rank)); });
  return {finding, was_seen ? Strength::majority : Strength::hint,
          finding.culprits.empty() ? at(point::in_wait, facts.graph.waiting)
                                   : at(point::end, finding.culprits),
          Effect::symptom};
}

// A log shows the ranks that timed out, but not who else is in their group.
Explanation absent_from_unknown_group(const JobFacts& facts) {
  const auto& edges = facts.graph.edges;
  const auto open = std::ranges::find_if(edges, [](const WaitEdge& edge) {
    return edge.call != nullptr && edge.awaited.empty() && !edge.mismatch &&
           edge.member->is_imported() && edge.end->communicator->size == 0;
  });
  if (open == edges.end()) return std::nullopt;
  Finding finding{Cause::rank_absent};
  finding.summary =
      fmt::format("{} did not finish, and nothing shows which rank held it up.", describe(*open));
  add_waiters(finding, facts);
  finding.evidence.emplace_back(
      "A member that never made the call prints no timeout. If every member is listed above, "
      "suspect the network or a GPU instead.");
  finding.fix =
      "add the other ranks' logs or the job's Flight Recorder dumps, or run the job under `ddpdiag "
      "run`.";
  return absence(finding, facts);
}

// Nothing if all of its members are known to have come.
Explanation absent_from_unlisted_group(const JobFacts& facts, const WaitEdge& edge) {
  const Group& group = *edge.group;
  Finding finding{Cause::rank_absent};
  std::ptrdiff_t missing = group.size - std::ssize(group.members);
  for (const NcclHolder& outsider : group.outsiders) {
    if (edge.call == nullptr || outsider.collective_count >= edge.call->seq) {
      --missing;
    } else if (finding.evidence.empty()) {
      finding.hosts = {outsider.snapshot->host};
      finding.evidence.push_back(fmt::format(
          "Its member {0} is process {1} on {2}, of another job, and has made {3}. `ddpdiag attach "
          "{1}` shows where it is.",
          outsider.group_rank, outsider.process->pid, outsider.snapshot->host,
          counted(outsider.collective_count, "collective")));
    }
  }
  if (missing <= 0) return std::nullopt;
  finding.summary =
      fmt::format("{} lacks {} of its {} members.", describe(edge), missing, group.size);
  finding.evidence.emplace_back(
      "Nothing lists this group's members: the others may be in this job, or in another.");
  add_waiters(finding, facts);
  finding.fix =
      "let every member make this call. If some run on other hosts or in another job, give "
      "`ddpdiag attach` those hosts or their PIDs too.";
  return absence(finding, facts);
}

// The job's own rendezvous is another cause.
Explanation absent_from_store(const JobFacts& facts, const WaitEdge& edge) {
  Finding finding{Cause::rank_absent};
  finding.summary =
      fmt::format("rank {} waits at {} in {}, and no rank that was seen is free to join it.",
                  edge.member->rank, place_of(edge.site()), describe(edge));
  finding.evidence.emplace_back("A store does not say whom it waits for.");
  add_lines(finding, *edge.member, edge.site());
  add_waiters(finding, facts);
  finding.fix =
      "start the processes that are to meet there, with that address and the same size. If they "
      "run on other hosts or in another job, give `ddpdiag attach` those hosts or their PIDs too.";
  return absence(finding, facts);
}

Explanation absent_member_of_no_rank(const JobFacts& facts) {
  for (const WaitEdge& edge : facts.graph.edges) {
    if (edge.kind == WaitKind::store_connect &&
        (is_established(*edge.member) || facts.job.has_several_worlds))
      return absent_from_store(facts, edge);
    const bool needs_all =
        edge.call != nullptr ? !is_transfer(edge.call->op.kind) : edge.kind == WaitKind::create;
    if (needs_all && edge.group != nullptr && edge.awaited.empty() && !edge.mismatch &&
        !edge.member->is_imported() && std::ssize(edge.group->members) < edge.group->size) {
      return absent_from_unlisted_group(facts, edge);
    }
  }
  return absent_from_unknown_group(facts);
}

// Tracebacks alone: the waiting ranks raise, and the launcher ends the one that they waited for.
Explanation absent_at_timeout(const JobFacts& facts) {
  Finding finding{Cause::rank_absent};
  RankSet silent;
  std::optional<PythonException> timeout;
  for (const Member& member : facts.job.members) {
    if (!member.is_imported() || member.has_history()) return std::nullopt;
    const auto exception = last_exception(member.process->printed);
    (exception ? finding.victims : silent).insert(member.rank);
    if (!exception || exception->message.find("Timed out waiting") == std::string::npos) continue;
    add_lines(finding, member, exception->raised_at);
    if (!timeout) timeout = exception;
  }
  if (!timeout) return std::nullopt;
  // The launcher may also end a waiting rank before its own timeout.
  if (is_outnumbered(silent, finding.victims)) finding.culprits = silent;
  finding.summary = fmt::format(
      "{} gave up waiting at {}, and {}.", finding.victims.text(), place_of(timeout->raised_at),
      finding.culprits.empty() ? "nothing shows for which rank"
                               : fmt::format("only {} reported no error", silent.text()));
  finding.evidence = {
      describe(*timeout),
      "A rank that is not in the call raises nothing. The log does not show where it was."};
  finding.fix = "run the job under `ddpdiag run`, which shows the late rank's line.";
  return absence(finding, facts);
}

// On a GPU a rank runs on past its call, and stops where it needs a result or closes the group.
bool may_be_in_unrecorded_call(const JobFacts& facts, const Member& member) {
  const Thread* thread = leading_thread(member);
  if (member.has_history() || member.is_stopped() || thread == nullptr) return false;
  const bool closes = is_at(thread->python, LibraryCode::destroys_group);
  if (awaits_work(*thread) ||
      (is_in_communication(thread->python) && is_asleep(*thread) && !closes))
    return true;
  return facts.graph.edges.empty() && (closes || is_in_cuda(*thread)) &&
         std::ranges::count(facts.job.groups, "nccl", &Group::backend) > 0;
}

// With stacks alone, a call shows neither its number nor its size, and `work.wait()` not even its
// group. Ranks in such calls are not late, and need not be in the same call.
Explanation waits_in_unrecorded_calls(const JobFacts& facts) {
  std::vector<const Member*> waiters;
  for (const Member* member : facts.awaited_ranks) {
    if (may_be_in_unrecorded_call(facts, *member)) waiters.push_back(member);
  }
  const auto is_unexplained = [](const WaitEdge& edge) {
    return edge.call != nullptr && edge.awaited.empty() && !edge.mismatch &&
           !edge.member->has_history() && !edge.member->is_imported() &&
           (edge.member->trace().source == TraceSource::none || !is_transfer(edge.call->op.kind));
  };
  if (const auto& edges = facts.graph.edges; waiters.empty()) {
    if (edges.empty() || !std::ranges::all_of(edges, is_unexplained)) return std::nullopt;
    for (const WaitEdge& edge : edges) waiters.push_back(edge.member);
  }
  const RankSet ranks = ranks_like_first(waiters, [](const Member*) { return true; });
  Finding finding{Cause::rank_absent};
  finding.summary =
      fmt::format("{} {} in PyTorch or CUDA, and nothing shows what holds {} up.", ranks.text(),
                  ranks.verb("waits", "wait"), ranks.verb("it", "them"));
  if (const Thread* thread = leading_thread(*waiters.front()))
    add_lines(finding, *waiters.front(), thread->python);
  add_waiters(finding, facts);
  finding.evidence.emplace_back(
      "Only stacks were seen, and they show neither the number nor the size of a call. The ranks' "
      "calls may differ, or the network may be at fault.");
  finding.fix = "run the job under `ddpdiag run`, which compares the ranks' calls.";
  return Fact{finding, Strength::hint, at(point::after_calls, ranks), Effect::symptom};
}

void blame_silent_hosts(Finding& finding, const Job& job) {
  finding.hosts = names_of(job.silent_hosts);
  finding.summary =
      fmt::format("{} gave no answer, and {}", listed(finding.hosts), finding.summary);
  finding.fix = fmt::format(
      "look at {}. A host that is down or cut off is the cause: start the job again without it. If "
      "it is up, the note below says what kept ddpdiag from seeing it.",
      listed(finding.hosts));
}

}  // namespace

Explanation rank_absent(const JobFacts& facts) {
  if (facts.graph.roots.empty()) {
    Explanation fact =
        facts.graph.edges.empty() ? absent_at_timeout(facts) : absent_member_of_no_rank(facts);
    return fact ? fact : waits_in_unrecorded_calls(facts);
  }
  Finding finding{Cause::rank_absent};
  RankSet unseen;
  for (const Rank rank : facts.graph.roots) {
    if (is_unseen(facts.job.member(rank))) {
      unseen.insert(rank);
    } else if (is_opaque(facts, rank)) {
      finding.culprits.insert(rank);
    }
  }
  // A rank that was seen not to arrive is evidence. One that was not seen may be waiting too.
  const bool none_seen = finding.culprits.empty();
  if (none_seen && (unseen.empty() || unseen != facts.graph.roots))
    return waits_in_unrecorded_calls(facts);
  if (none_seen) {
    finding.culprits = unseen;
    finding.summary = fmt::format("{} {} not seen{}.", unseen.text(), unseen.verb("was", "were"),
                                  while_others_wait(facts, unseen));
    finding.evidence.push_back(
        fmt::format("Nothing is known of {}: whether {} made the call, or even started.",
                    unseen.text(), unseen.verb("it", "they")));
    finding.fix =
        "get the missing ranks into the report: run `ddpdiag collect` on their hosts, or add their "
        "dumps.";
    if (!facts.job.silent_hosts.empty()) blame_silent_hosts(finding, facts.job);
  } else {
    finding.summary = fmt::format("{} never made the next call{}.", finding.culprits.text(),
                                  while_others_wait(facts, finding.culprits));
    add_last_call(finding, *facts.job.member(finding.culprits.front()));
    finding.evidence.emplace_back("Nothing that was collected shows what it did after that.");
    finding.fix =
        "look at that rank's own log, and at the code after its last call. `ddpdiag attach` on the "
        "live job shows its line.";
  }
  add_waiters(finding, facts);
  return absence(finding, facts);
}

}  // namespace ddpdiag
