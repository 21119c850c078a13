#include "analyzers/logs/logged_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analyzers/blame/positions.h"
#include "analyzers/logs/extractors.h"

namespace ddpdiag {
namespace {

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
  const bool has_timeouts =
      std::ranges::count(log.statements, StatementKind::timeout, &Statement::kind) > 0;
  fact.effect = Effect::symptom;
  fact.strength = was_seen                                        ? Strength::majority
                  : fact.finding.culprits.empty() || has_timeouts ? Strength::status
                                                                  : Strength::echo;
}

bool is_explained_by(const Fact* root) {
  return root != nullptr &&
         (root->effect != Effect::symptom || root->strength >= Strength::recorded);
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
    if (!fact) continue;
    if (log.has_failed) fact->verdict = Verdict::failed;
    found.push_back(std::move(*fact));
  }
}

void add_lesser_facts(Fact& root, const LoggedJob& log) {
  if (!is_explained_by(&root)) return;
  for (const auto extract : {fact_of_timeouts, fact_of_stacks}) {
    const std::optional<Fact> fact = extract(log);
    if (!fact) continue;
    root.finding.victims.insert(fact->finding.victims.without(root.finding.culprits));
    root.finding.evidence.push_back("Also, " + fact->finding.summary);
  }
}

std::vector<std::string> notes_of(const LoggedJob& log, const Fact* root) {
  constexpr std::size_t max_quote = 200;
  std::map<std::string_view, std::string, std::greater<>> latest;  // By meaning.
  for (const Statement& statement : log.statements) {
    const MessageKind kind = kind_of(statement);
    std::string_view meaning = "The job went on after this error: {}";
    if ((kind == MessageKind::note && !is_explained_by(root)) ||
        (kind == MessageKind::all_clear && root == nullptr)) {
      meaning = find_message(statement.text)->meaning;
    } else if (!is_error(kind) || root != nullptr) {
      continue;
    }
    latest[meaning] = fmt::format(fmt::runtime(meaning), statement.text.substr(0, max_quote));
  }
  std::vector<std::string> notes;
  if (const auto note = root == nullptr ? note_on_stacks(log) : std::nullopt)
    notes.push_back(*note);
  for (const auto& [meaning, note] : latest) notes.push_back(note);
  return notes;
}

bool is_all_clear(const LoggedJob& log) {
  return std::ranges::count(log.statements, MessageKind::all_clear, kind_of) > 0;
}

}  // namespace ddpdiag
