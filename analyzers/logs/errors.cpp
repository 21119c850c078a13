// Messages and exceptions that state a cause.
#include <fmt/core.h>

#include <algorithm>

#include "analyzers/blame/positions.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/libraries/failed_links.h"
#include "analyzers/libraries/pytorch_errors.h"
#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"
#include "analyzers/model/words.h"
#include "analyzers/program/traceback.h"

namespace ddpdiag {
namespace {

constexpr KnownMessage own_exception{"", MessageKind::fault,   Cause::rank_exited, Accused::writer,
                                     "", "fix that exception."};
constexpr KnownMessage secondary_exception{
    "",
    MessageKind::echo,
    Cause::rank_absent,
    Accused::nobody,
    "{} failed in communication, as ranks do when a peer has ended or is late.",
    "run the job under `ddpdiag run`, which shows that rank and its line."};
constexpr KnownMessage no_error;

const KnownMessage& row_of(const Statement& statement) {
  const bool is_exception = statement.kind == StatementKind::exception;
  if (!is_exception && statement.kind != StatementKind::message) return no_error;
  const KnownMessage* row = find_message(statement.text);
  if (row != nullptr && (row->kind != MessageKind::harmless || !is_exception)) return *row;
  if (!is_exception) return no_error;
  return is_secondary(exception_in(statement)) ? secondary_exception : own_exception;
}

// "s 1, 3 failed" gives ranks 1 and 3.
RankSet ranks_after(std::string_view text, std::string_view marker) {
  RankSet ranks;
  const std::size_t at = text.find(marker);
  text.remove_prefix(at == text.npos ? text.size() : at + marker.size());
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of("s, "), text.size()));
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    const auto rank = small_number(digits);
    if (!rank) return ranks;
    ranks.insert(*rank);
    text.remove_prefix(digits.size());
  }
}

struct LoggedError {
  const Statement* statement = nullptr;
  const KnownMessage* row = nullptr;

  // What the job got over counts only where nothing else explains its end.
  [[nodiscard]] MessageKind kind() const {
    return statement->survived ? MessageKind::status : row->kind;
  }
  [[nodiscard]] bool is_like(const LoggedError& other) const {
    if (row != &own_exception) return row->meaning == other.row->meaning;
    return row == other.row &&
           exception_in(*statement).type == exception_in(*other.statement).type &&
           at_place(*statement) == at_place(*other.statement);
  }
};

std::vector<LoggedError> errors_of(const LoggedJob& log) {
  std::vector<LoggedError> errors;
  for (const Statement& statement : log.statements) {
    const KnownMessage& row = row_of(statement);
    if (is_error(row.kind) && (log.has_failed || !statement.survived))
      errors.push_back({&statement, &row});
  }
  return errors;
}

// A row's sentence, with a verb that agrees with several ranks.
std::string meaning_for(std::string_view meaning, const std::string& who) {
  std::string text = fmt::format(fmt::runtime(meaning), who);
  if (!who.starts_with("ranks ") && !who.starts_with("processes ")) return text;
  constexpr std::pair<std::string_view, std::string_view> verbs[] = {
      {" reports.", " report."},
      {" has ", " have "},
      {" is ", " are "},
      {" was ", " were "},
      {" does ", " do "},
      {" lacks ", " lack "},
      {" still holds ", " still hold "},
      {" lost its ", " lost their "}};
  for (const auto& [one, many] : verbs) {
    const bool is_subject = meaning.starts_with("{}") || one == verbs[0].first;
    const std::size_t at = text.find(who + std::string{one});
    if (is_subject && at != text.npos) text.replace(at + who.size(), one.size(), many);
  }
  return text;
}

void add_peer(Finding& finding, const Statement& statement) {
  const FailedLink link = failed_link(statement.text);
  if (link.peer.empty()) return;
  finding.summary += fmt::format(" The peer is {}.", link.peer);
  if (std::ranges::count(finding.hosts, link.peer) == 0) finding.hosts.push_back(link.peer);
  if (!link.meaning.empty()) finding.evidence.emplace_back(link.meaning);
}

// The rank that a group's first call waits for is its rank 0, and the world's only if no other
// group is in play.
void accuse_first_rank(Finding& finding, const Statements& alike) {
  const bool is_of_world = std::ranges::all_of(alike, [](const Statement* one) {
    const bool is_own_number = one->rank < 0 || holds(one->text, fmt::format("[{}] is", one->rank));
    return holds(one->text, "ncclUniqueId from [0]") && holds(one->text, "by key '0'") &&
           is_own_number;
  });
  if (!is_of_world) return;
  finding.culprits = {0};
  finding.hosts.clear();
  finding.evidence.emplace_back("That is rank 0, unless the call was in a subgroup.");
}

// The scheduler says why a process was killed, and the launcher which one.
void accuse_killed(Finding& finding, const Job& job) {
  constexpr int kill_signal = 9;
  for (const Member& member : job.members) {
    const Process& process = *member.process;
    if (process.ending && process.ending->signal == kill_signal && !process.sent_signal)
      finding.culprits.insert(member.rank);
  }
  if (finding.culprits.empty()) return;
  finding.hosts = hosts_of(job, finding.culprits);
  finding.summary +=
      fmt::format(" {}{} died of SIGKILL.", capitalised(finding.culprits.text()),
                  finding.hosts.empty() ? "" : fmt::format(" ({})", listed(finding.hosts)));
}

// A warning that no table knows may be the reason for an error that gives none.
void add_unknown_warning(Finding& finding, const LoggedJob& log) {
  const auto warning = std::ranges::find_if(log.statements, [](const Statement& one) {
    return !one.survived && row_of(one).kind == MessageKind::note && holds(one.text, "NCCL WARN");
  });
  if (warning != log.statements.end())
    finding.evidence.push_back(fmt::format("From {}: {}", who_made({&*warning}), quoted(*warning)));
}

void add_consequences(Finding& finding, std::span<const LoggedError> errors,
                      const LoggedError& first, const Job& job) {
  Statements later;
  for (const LoggedError& error : errors) {
    if (!error.is_like(first) && error.kind() != MessageKind::status &&
        !finding.culprits.contains(error.statement->rank) && error.statement->rank >= 0)
      later.push_back(error.statement);
  }
  finding.victims = ranks_of(later);
  for (const Member& member : job.members) {
    if (member.ended_badly()) finding.victims.insert(member.rank);
  }
  finding.victims = finding.victims.without(finding.culprits);
  const auto other = std::ranges::find_if(errors, [&](const LoggedError& error) {
    return error.kind() == MessageKind::fault && !error.is_like(first);
  });
  if (other != errors.end()) {
    finding.evidence.push_back(
        fmt::format("Later, from {}: {}", who_made({other->statement}), quoted(*other->statement)));
  }
}

Fact placed_fact(Finding finding, const LoggedError& error, const LoggedJob& log) {
  const Strength strength = strength_of(error.kind());
  // A rank's state tells why it is missing, and so comes first.
  const bool is_state =
      error.kind() == MessageKind::odd_state && finding.cause != Cause::rank_absent;
  Fact fact = logged_wait(std::move(finding), strength, is_state ? point::now : point::end);
  if (!error.row->is_wait) fact.verdict = Verdict::failed;
  if (is_failure(error.kind())) fact.effect = Effect::holds;
  if (strength != Strength::stated) return fact;
  // One that accuses nobody may come of any rank's calls.
  const RankSet& culprits = fact.finding.culprits;
  fact.when = culprits.empty() ? at(point::after_calls, log.job.ranks())
                               : before_waits(log.facts, culprits);
  fact.line = error.statement - log.statements.data();
  return fact;
}

}  // namespace

MessageKind kind_of(const Statement& statement) { return row_of(statement).kind; }

std::optional<Fact> fact_of_errors(const LoggedJob& log) {
  const std::vector<LoggedError> errors = errors_of(log);
  if (errors.empty()) return std::nullopt;
  // A known error that the job got over still says more than an exit status does.
  const LoggedError first =
      *std::ranges::min_element(errors, [](const auto& one, const auto& other) {
        return one.kind() == other.kind() ? explains_more(one.row->kind, other.row->kind)
                                          : explains_more(one.kind(), other.kind());
      });
  const KnownMessage& row = *first.row;
  Statements alike;
  for (const LoggedError& error : errors) {
    if (error.is_like(first) && error.kind() == first.kind()) alike.push_back(error.statement);
  }
  const Statement& told = *alike.front();
  const auto with_stack = std::ranges::find_if(
      alike, [](const Statement* one) { return !user_frames(one->stack).empty(); });
  const Statement& placed = with_stack == alike.end() ? told : **with_stack;

  Finding finding{.cause = row.cause, .fix = std::string{row.fix}, .hosts = hosts_of(alike)};
  std::string who = who_made(alike);
  if (row.accused == Accused::writer) finding.culprits = ranks_of(alike);
  if (row.accused == Accused::named) {
    for (const Statement* one : alike)
      finding.culprits.insert(ranks_after(one->text, row.before_ranks));
    who = finding.culprits.empty() ? "a rank" : finding.culprits.text();
    finding.hosts.clear();
  }
  finding.summary = &row == &own_exception ? fmt::format("{} raised {}{}.", who,
                                                         exception_in(told).type, at_place(told))
                                           : meaning_for(row.meaning, who);
  finding.evidence.push_back(&row == &own_exception || told.text.starts_with("ncclras: ")
                                 ? quoted(told)
                                 : "The log says: " + quoted(told));
  if (&row != &own_exception && !at_place(placed).empty())
    finding.evidence.push_back(fmt::format("It came up{}.", at_place(placed)));
  add_locations(finding, placed);
  add_peer(finding, told);
  if (row.cause == Cause::rank_absent) accuse_first_rank(finding, alike);
  if (row.cause == Cause::rank_killed && row.kind == MessageKind::fault &&
      row.accused == Accused::nobody)
    accuse_killed(finding, log.job);
  if (!is_failure(row.kind) && finding.culprits.empty() && !log.job.members.empty())
    finding.fix += ask_for_logs(log);
  if (std::ranges::any_of(alike, &Statement::inferred) && !finding.culprits.empty()) {
    finding.evidence.emplace_back(
        "No label gives the rank of that error. It is taken to be the one that the launcher saw "
        "fail.");
  } else if (row.accused == Accused::writer && finding.culprits.empty() && told.pid == 0) {
    finding.evidence.emplace_back("The log does not say which rank that is.");
  }
  if (told.survived)
    finding.evidence.emplace_back("The job seems to have gone on after it, so it may be no cause.");
  if (strength_of(first.kind()) <= Strength::echo) add_unknown_warning(finding, log);
  add_consequences(finding, errors, first, log.job);
  if (&row == &own_exception && !finding.victims.empty())
    finding.fix += " What the other ranks report only follows from it.";
  return placed_fact(std::move(finding), first, log);
}

}  // namespace ddpdiag
