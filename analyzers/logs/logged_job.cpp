#include "analyzers/logs/logged_job.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/blame/positions.h"
#include "analyzers/logs/extractors.h"
#include "analyzers/logs/notes.h"
#include "analyzers/logs/sources.h"

namespace ddpdiag {
namespace {

bool has(const LoggedJob& log, StatementKind kind) {
  return std::ranges::count(log.statements, kind, &Statement::kind) > 0;
}

bool has_source(const Job& job, TraceSource source) {
  return std::ranges::any_of(job.members,
                             [&](const Member& member) { return member.trace().source == source; });
}

// A rank's end says only that something failed, unless the rank died of a signal or raised an
// exception of its own. One that the tables know says more as a message.
void bear_ending(Fact& fact, const LoggedJob& log) {
  const RankSet& culprits = fact.finding.culprits;
  const auto raised = std::ranges::find_if(log.statements, [&](const Statement& one) {
    return one.kind == StatementKind::exception && culprits.contains(one.rank) && !one.survived;
  });
  if (raised == log.statements.end()) {
    constexpr int abort_signal = 6;  // Ranks abort after any error that nothing catches.
    const auto& ending = log.job.member(culprits.front())->process->ending;
    if (ending && ending->signal && ending->signal != abort_signal) return;
  } else if (find_message(raised->text) == nullptr && !raised->inferred &&
             kind_of(*raised) == MessageKind::fault) {
    fact.strength = Strength::stated;
    fact.line = raised - log.statements.begin();
    for (const auto& [rank, place] : before_waits(log.facts, culprits))
      fact.when[rank] = std::min(fact.when[rank], place);
    return;
  }
  fact.strength = Strength::status;
  fact.effect = Effect::symptom;
}

// A log may lack any line, so the calls that it lists yield to an error that it states. A dump
// holds them all, and clears the ranks that it shows waiting.
void bear_calls(Fact& fact, const LoggedJob& log) {
  if (has_source(log.job, TraceSource::flight_recorder)) {
    fact.strength = std::max(fact.strength, Strength::majority);
    fact.cleared.insert(log.facts.graph.waiting.without(fact.finding.culprits));
    return;
  }
  const bool was_seen = std::ranges::any_of(fact.finding.culprits, [&](Rank rank) {
    return log.job.member(rank) != nullptr && log.job.member(rank)->has_history();
  });
  const bool has_timeouts = has(log, StatementKind::timeout);
  fact.effect = Effect::symptom;
  fact.strength = was_seen                                        ? Strength::majority
                  : fact.finding.culprits.empty() || has_timeouts ? Strength::status
                                                                  : Strength::echo;
}

bool is_all_clear(const LoggedJob& log) {
  return std::ranges::count(log.statements, MessageKind::all_clear, kind_of) > 0;
}

bool has_finished(const LoggedJob& log) {
  return has(log, StatementKind::finish) && !log.has_failed && !has(log, StatementKind::timeout) &&
         !has_source(log.job, TraceSource::flight_recorder);
}

}  // namespace

Fact logged_wait(Finding finding, Strength strength, Point point) {
  When when = at(point, finding.culprits);
  return {.finding = std::move(finding),
          .strength = strength,
          .when = std::move(when),
          .effect = Effect::symptom,
          .verdict = Verdict::stalled};
}

std::optional<LoggedJob> log_of(const JobFacts& facts, std::span<const Statement> unplaced) {
  LoggedJob log{unplaced, facts};
  for (const Member& member : facts.job.members) {
    if (!member.snapshot->statements.empty()) log.statements = member.snapshot->statements;
  }
  if (log.statements.empty() && !has_source(facts.job, TraceSource::log)) return std::nullopt;
  log.has_failed = facts.condition.verdict == Verdict::failed ||
                   std::ranges::any_of(log.statements, [](const Statement& one) {
                     return !one.survived && kind_of(one) == MessageKind::status;
                   });
  return log;
}

void add_logged_facts(std::vector<Fact>& found, const LoggedJob& log) {
  // Ranks that are ended in the middle of a step exit badly, and seem to be calls apart.
  const bool dumps_show_wait =
      has_source(log.job, TraceSource::flight_recorder) && !log.facts.graph.edges.empty();
  if (std::optional<Fact> end = dumps_show_wait ? std::nullopt : fact_of_outside_end(log)) {
    found = {std::move(*end)};
    return;
  }
  if (has_finished(log)) found.clear();
  for (Fact& fact : found) {
    const Cause cause = fact.finding.cause;
    if (cause == Cause::rank_exited || cause == Cause::rank_killed) {
      bear_ending(fact, log);
    } else if (cause != Cause::group_creation_mismatch || !log.facts.refused_models) {
      bear_calls(fact, log);
    }
  }
  for (const auto extract : {fact_of_fingerprints, fact_of_timeouts, fact_of_errors, fact_of_stacks,
                             fact_of_unfinished_init}) {
    std::optional<Fact> fact = extract(log);
    if (!fact || (has_finished(log) && fact->verdict != Verdict::failed)) continue;
    if (log.has_failed) fact->verdict = Verdict::failed;
    found.push_back(std::move(*fact));
  }
}

void add_lesser_facts(Fact& root, const LoggedJob& log) {
  Finding& finding = root.finding;
  if (!is_explained_by(&root)) return add_last_errors(finding, log);
  if (const auto timeouts = timeouts_in_words(log)) {
    const RankSet ranks = ranks_of(statements_of(log.statements, StatementKind::timeout));
    finding.victims.insert(ranks.without(finding.culprits));
    finding.evidence.push_back(fmt::format("Also, {}.", *timeouts));
  }
  if (const std::optional<Fact> stacks = fact_of_stacks(log)) {
    if (finding.cause != Cause::ended_from_outside)
      finding.victims.insert(stacks->finding.victims.without(finding.culprits));
    finding.evidence.push_back("Also, " + stacks->finding.summary);
  }
}

std::string ask_for_logs(const LoggedJob& log) {
  const Job& job = log.job;
  RankSet unseen = job.unseen_ranks();
  if (!unseen.empty())
    return fmt::format(" If the lines of {} are in other files, give those too.", unseen.text());
  const bool is_size_known = !job.members.empty() && job.members.front().world_size > 0;
  return is_size_known ? "" : " If the job has logs on other hosts, give those too.";
}

bool settle_by_log(JobDiagnosis& diagnosis, const LoggedJob& log, const Fact* root) {
  diagnosis.is_aside = has(log, StatementKind::aside);
  diagnosis.unknowns = notes_of(log, root);
  if (root != nullptr) return false;
  const bool is_open = log.facts.condition.verdict == Verdict::unknown;
  if (has_finished(log) || (is_open && is_all_clear(log))) {
    diagnosis.verdict = Verdict::healthy;
    return true;
  }
  return is_open && !has_source(log.job, TraceSource::flight_recorder);
}

}  // namespace ddpdiag
