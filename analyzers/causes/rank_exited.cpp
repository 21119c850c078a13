// A rank returned or raised while others still need it, even if its clean-up is stuck.
#include <algorithm>

#include "analyzers/causes/causes.h"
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

Hypothesis explain_failure(const JobFacts& facts, const std::vector<Failure>& failures) {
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
  return {finding, Stage::end, Strength::recorded};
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
  return Hypothesis{finding, Stage::end, Strength::recorded};
}

// Its clean-up makes a call that the others are not making. A handler that goes on is no failure.
Explanation explain_cleanup(const JobFacts& facts) {
  if (!facts.divergence) return std::nullopt;
  for (auto side = facts.divergence->sides.rbegin(); side != facts.divergence->sides.rend();
       ++side) {
    const Sources& sources = side->member->snapshot->sources;
    if (!is_cleaning_up(sources, side->site())) continue;
    const Thread* thread = leading_thread(*side->member);
    const bool is_there = thread != nullptr && same_place(thread->python, side->site());
    const auto handler = handler_around(sources, side->site());
    Finding finding{Cause::rank_exited, side->ranks};
    if (is_there && thread->exception) {
      const PythonException& exception = *thread->exception;
      if (is_secondary(exception)) continue;
      finding.summary =
          fmt::format("{} raised {} at {}, and is stuck in the clean-up at {}.", side->ranks.text(),
                      exception.type, place_of(exception.raised_at), place_of(side->site()));
      finding.evidence = {
          describe(exception),
          "The exception is printed only after that call returns, which it never will."};
      add_lines(finding, *side->member, exception.raised_at);
    } else if (handler && !last_exception(side->member->process->printed) &&
               !handler_around(sources, facts.divergence->other_than(*side).site())) {
      finding.summary = fmt::format(
          "{} raised an exception, and made a call in its handler at {} that the others did not.",
          side->ranks.text(), place_of(side->site()));
      finding.evidence = {"The exception itself was not seen. Print it first thing in " +
                          quote(*side->member, *handler)};
    } else {
      continue;
    }
    add_lines(finding, *side->member, side->site());
    add_waiters(finding, facts);
    finding.fix =
        "fix that exception, and make no collective call in `except` or `finally`: the other ranks "
        "are not there.";
    return Hypothesis{finding, Stage::exception, Strength::recorded};
  }
  return std::nullopt;
}

}  // namespace

Explanation rank_exited(const JobFacts& facts) {
  if (Explanation stuck = explain_cleanup(facts)) return stuck;
  std::vector<Failure> failures = facts.failures;
  if (!failures.empty() && failures.front().signal) return std::nullopt;
  std::erase_if(failures, [](const Failure& failure) { return failure.signal.has_value(); });
  return failures.empty() ? explain_return(facts) : explain_failure(facts, failures);
}

}  // namespace ddpdiag
