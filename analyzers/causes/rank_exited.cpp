// A rank returned or raised while others still need it, even if its clean-up is stuck.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/evidence/clean_ups.h"
#include "analyzers/explain/failure.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

std::string how_it_ended(const Member& member) {
  const auto& ending = member.process->ending;
  if (ending && ending->exit_code) return fmt::format("exited with status {}", *ending->exit_code);
  return member.is_gone() ? "ended in a way that was not seen" : "left the job";
}

Fact explain_failure(const JobFacts& facts, const std::vector<Failure>& failures) {
  const auto key = [](const Failure& one) {
    return one.exception ? one.exception->type + place_key(one.exception->raised_at)
                         : how_it_ended(*one.member);
  };
  Finding finding{Cause::rank_exited, ranks_like_first(failures, key)};
  const auto& [member, exception, signal] = failures.front();
  if (exception) {
    finding.summary = fmt::format("{} raised {} at {}.", finding.culprits.text(), exception->type,
                                  place_of(exception->raised_at));
    finding.evidence.push_back(describe(*exception));
    add_lines(finding, *member, exception->raised_at, 3);
    finding.fix = "fix that exception.";
    if (std::ssize(finding.culprits) < facts.job.world_size)
      finding.fix += " What the other ranks report only follows from it.";
  } else {
    finding.summary = fmt::format("{} {}{}.", finding.culprits.text(), how_it_ended(*member),
                                  while_others_wait(facts, finding.culprits));
    const bool was_heard = member->is_imported() || member->trace().source == TraceSource::shim;
    finding.evidence.emplace_back(was_heard
                                      ? "It printed no traceback."
                                      : "Its stderr was not seen: look there for a traceback.");
    for (const Frame& way :
         exits_around(member->snapshot->sources, add_last_call(finding, *member))) {
      finding.evidence.push_back("It may have exited at " + quote(*member, way));
      add_lines(finding, *member, {way});
    }
    finding.fix = "find where it exits, and let all ranks agree before any of them does.";
  }
  if (!member->is_gone()) {
    finding.evidence.push_back(fmt::format(
        "Its process {} is still alive, stuck in clean-up, so the launcher has not noticed.",
        member->process->pid));
  }
  add_aftermath(finding, facts);
  return {finding, Strength::recorded, at(point::end, finding.culprits)};
}

Explanation explain_return(const JobFacts& facts) {
  std::vector<const Member*> left;
  for (const Rank rank : facts.graph.roots) {
    const Member* member = facts.job.member(rank);
    if (member != nullptr && has_left(*member) && !member->ended_badly()) left.push_back(member);
  }
  if (left.empty()) return std::nullopt;
  Finding finding{Cause::rank_exited, ranks_like_first(left, [](const Member*) { return true; })};
  const Member& first = *left.front();
  finding.summary = fmt::format("{} {}{}.", finding.culprits.text(), how_it_ended(first),
                                while_others_wait(facts, finding.culprits));
  finding.evidence.push_back(fmt::format("Rank {} ended its script without an error.", first.rank));
  add_last_call(finding, first);
  add_aftermath(finding, facts);
  finding.fix =
      "keep every rank in the job until the last call that needs it: look for a return, break or "
      "sys.exit() that only some ranks take.";
  return Fact{finding, Strength::recorded, at(point::end, finding.culprits)};
}

// Its side of a disagreement is in the clean-up, and the other is elsewhere.
bool stands_apart(const JobFacts& facts, const CleanUp& clean_up) {
  if (!facts.divergence) return false;
  return std::ranges::any_of(facts.divergence->sides, [&](const RankClass& side) {
    return side.ranks.contains(clean_up.member->rank) &&
           !same_place(facts.divergence->other_than(side).site(), clean_up.site);
  });
}

Fact explain_clean_ups(const JobFacts& facts, const std::vector<CleanUp>& all) {
  const auto key = [](const CleanUp& one) {
    return one.exception.type + place_key(one.exception.raised_at);
  };
  const auto& [member, exception, site, first_call, is_at_exit, may_be_planned] = all.front();
  const RankSet ranks = ranks_like_first(all, key);
  Finding finding{Cause::rank_exited, ranks};
  finding.summary = fmt::format(
      "{} raised {} at {}, and {} the clean-up at {}.", ranks.text(), exception.type,
      place_of(exception.raised_at),
      member->is_gone() ? "then made a call in" : ranks.verb("is stuck in", "are stuck in"),
      place_of(site));
  if (!exception.message.empty()) finding.evidence = {describe(exception)};
  if (!member->is_gone() && !may_be_planned) {
    finding.evidence.emplace_back(
        is_at_exit
            ? "The process ends only after that call returns, so the launcher has not noticed."
            : "Python prints the exception only after that call returns.");
  }
  add_lines(finding, *member, exception.raised_at);
  add_lines(finding, *member, site);
  add_waiters(finding, facts);
  finding.fix = fmt::format(
      "fix that exception, and do not make the call at {} after one: the other ranks are not "
      "there.",
      place_of(site));
  if (may_be_planned) {
    finding.fix = fmt::format(
        "if that exception is meant, let the ranks agree on it with an all_reduce first, so that "
        "all "
        "come to {} in the same step. Otherwise fix it.",
        place_of(site));
  }
  Fact fact{finding, Strength::recorded};
  for (const CleanUp& one : all) fact.when[one.member->rank] = point::before_call(one.first_call);
  return fact;
}

// Only an exception leads into a handler, even if none was seen.
Explanation explain_handler(const JobFacts& facts) {
  if (!facts.divergence) return std::nullopt;
  const std::vector<RankClass>& sides = facts.divergence->sides;
  for (std::size_t index = sides.size(); index-- > 0;) {
    const RankClass& side = sides[index];
    const Sources& sources = side.member->snapshot->sources;
    const auto handler = handler_around(sources, side.site());
    const Thread* thread = leading_thread(*side.member);
    const bool was_seen =
        last_exception(side.member->process->printed) || (thread != nullptr && thread->exception);
    if (!handler || was_seen || !is_cleaning_up(sources, side.site()) ||
        handler_around(sources, facts.divergence->other_than(side).site()))
      continue;
    Finding finding{Cause::rank_exited, side.ranks};
    finding.summary = fmt::format(
        "{} raised an exception, and made a call in its handler at {} that the others did not.",
        side.ranks.text(), place_of(side.site()));
    finding.evidence = {"The exception itself was not seen. Print it first thing in " +
                        quote(*side.member, *handler)};
    add_lines(finding, *side.member, side.site());
    add_waiters(finding, facts);
    finding.fix =
        "fix that exception, and make no collective call in `except` or `finally`: the other ranks "
        "are not there.";
    return Fact{
        finding, Strength::recorded, {{side.member->rank, point::before_call(side.call->order)}}};
  }
  return std::nullopt;
}

}  // namespace

Explanation rank_exited(const JobFacts& facts) {
  std::vector<CleanUp> clean_ups = find_clean_ups(facts.job);
  // A rank may leave in good order, and wait for a slow one in its `finally`.
  std::erase_if(clean_ups, [&](const CleanUp& one) {
    return !facts.graph.holds(one.member->rank) ||
           (one.may_be_planned && !stands_apart(facts, one));
  });
  if (!clean_ups.empty()) return explain_clean_ups(facts, clean_ups);
  if (Explanation handled = explain_handler(facts)) return handled;
  std::vector<Failure> failures = facts.failures;
  if (!failures.empty() && failures.front().signal) return std::nullopt;
  std::erase_if(failures, [](const Failure& failure) { return failure.signal.has_value(); });
  return failures.empty() ? explain_return(facts) : explain_failure(facts, failures);
}

}  // namespace ddpdiag
