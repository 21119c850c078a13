#include "tool/import/log/run.h"

#include <algorithm>
#include <csignal>

#include "analyzers/libraries/messages.h"
#include "analyzers/libraries/pytorch_errors.h"
#include "analyzers/program/traceback.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

void append(auto& list, auto& more) { std::ranges::move(more, std::back_inserter(list)); }

bool has_calls(const ImportedJob& job) {
  return std::ranges::any_of(job.ranks, [](const auto& rank) {
    return std::ranges::any_of(rank.second.process.trace.communicators,
                               [](const Communicator& end) { return end.collective_count > 0; });
  });
}

bool has_timeouts(const ImportedJob& job) {
  return std::ranges::any_of(job.ranks, [](const auto& rank) { return rank.second.timed_out; });
}

// PyTorch and NCCL name and number communicators differently, so a job keeps one account of them.
void add_view(ImportedJob& job, ImportedJob view) {
  if (has_calls(job) || (has_timeouts(job) && !has_calls(view))) {
    for (auto& [number, rank] : view.ranks) rank.process.trace = {};
    view.gaps.clear();
  } else if (has_calls(view)) {
    for (auto& [number, rank] : job.ranks) rank.process.trace = {};
  }
  absorb(job, std::move(view));
}

std::vector<ImportedJob> views_of(std::vector<NcclProcess> processes) {
  std::vector<ImportedJob> views = jobs_of_nccl_processes(std::move(processes));
  for (ImportedJob& view : views) {
    const auto has_pending_call = [](const auto& rank) {
      return std::ranges::any_of(
          rank.second.process.trace.communicators, [](const Communicator& end) {
            return !end.collectives.empty() && end.collectives.back().state == CallState::pending;
          });
    };
    if (!has_calls(view)) {
      view.gaps.insert(
          "NCCL's log shows no collective. NCCL_DEBUG_SUBSYS=INIT,COLL makes it list them.");
    } else if (std::ranges::any_of(view.ranks, has_pending_call)) {
      view.gaps.insert(
          "NCCL's log shows which calls were made, not which finished. If it was saved while the "
          "job ran, or lacks lines, a rank may only seem to be behind.");
    } else {
      view.gaps.insert("No rank is behind in NCCL's log. It does not show which calls finished.");
    }
  }
  return views;
}

// A process that drives several GPUs has several ranks, and a pid names none of them.
void match_by_pid(ImportedJob& job) {
  std::multimap<int, Rank> by_pid;
  for (const auto& [number, rank] : job.ranks) by_pid.emplace(rank.process.pid, number);
  for (Statement& statement : job.statements) {
    if (statement.pid == 0 || (statement.rank >= 0 && !statement.inferred)) continue;
    RankSet found;
    for (auto [one, end] = by_pid.equal_range(statement.pid); one != end; ++one) {
      if (may_be_one_host(job.ranks[one->second].host, statement.host)) found.insert(one->second);
    }
    if (found.size() != 1) continue;
    statement.rank = found.front();
    statement.inferred = false;
  }
}

bool is_own_error(const Statement& statement) {
  if (statement.survived ||
      (statement.kind != StatementKind::message && statement.kind != StatementKind::exception))
    return false;
  const KnownMessage* row = find_message(statement.text);
  if (row != nullptr)
    return strength_of(row->kind) == Strength::stated && row->accused == Accused::writer;
  return !is_secondary(exception_in(statement));
}

// An error without a label is of the ranks that failed without a word. Where others may only have
// followed, that tells the rank only if there is a single one.
void match_by_ending(ImportedJob& job) {
  RankSet spoke;
  bool has_followers = false;
  for (const Statement& statement : job.statements) {
    const bool is_last_word =
        statement.kind == StatementKind::exception || statement.kind == StatementKind::timeout;
    if (statement.rank >= 0 && !statement.survived && (is_last_word || is_own_error(statement)))
      spoke.insert(statement.rank);
    if (!is_last_word && statement.kind != StatementKind::message) continue;
    const KnownMessage* row = find_message(statement.text);
    has_followers |= statement.rank < 0 && (row != nullptr ? row->kind == MessageKind::echo
                                                           : is_last_word && !statement.survived &&
                                                                 !is_own_error(statement));
  }
  RankSet failed;
  for (const auto& [number, rank] : job.ranks) {
    const auto& ending = rank.process.ending;
    if (ending && !rank.process.sent_signal && !spoke.contains(number) && ending->exit_code != 0 &&
        ending->signal != SIGTERM && ending->signal != SIGKILL)
      failed.insert(number);
  }
  const auto first = std::ranges::find_if(job.statements, [](const Statement& one) {
    return one.rank < 0 && one.pid == 0 && is_own_error(one);
  });
  if (first == job.statements.end() || failed.empty() || (has_followers && failed.size() > 1))
    return;
  Statement error = *first;
  error.inferred = true;
  std::vector<Statement> copies;
  for (const Rank rank : failed) copies.emplace_back(error).rank = rank;
  job.statements.insert(job.statements.erase(first), copies.begin(), copies.end());
}

// Gives each statement its rank's host, and each rank its statements' host and exception.
void share_with_ranks(ImportedJob& job) {
  for (Statement& statement : job.statements) {
    if (statement.rank < 0) continue;
    ImportedRank& rank = job.ranks[statement.rank];
    Process& process = rank.process;
    if (rank.host.empty()) rank.host = statement.host;
    if (statement.host.empty()) statement.host = rank.host;
    if (process.pid == 0) process.pid = statement.pid;
    if (statement.kind != StatementKind::exception || statement.survived ||
        !process.printed.exceptions.empty())
      continue;
    process.printed.exceptions = {{exception_in(statement)}};
    if (!process.ending) process.ending = {.exit_code = 1, .time = job.taken_at};
  }
}

// Only then may the cause be a rank that has printed nothing.
bool shows_waiting(const ImportedJob& job) {
  return has_timeouts(job) || std::ranges::any_of(job.statements, [](const Statement& one) {
           return one.kind == StatementKind::exception && !one.survived &&
                  is_secondary(exception_in(one));
         });
}

// Hosts number their ranks from 0, so stacks that repeat a local rank have no known ranks.
void forget_repeated_local_ranks(std::vector<Statement>& statements) {
  const auto is_local = [](const Statement& one) {
    return one.kind == StatementKind::stack && one.inferred;
  };
  std::set<Rank> seen;
  const bool repeats = std::ranges::any_of(statements, [&](const Statement& one) {
    return is_local(one) && !seen.insert(one.rank).second;
  });
  for (Statement& statement : statements) {
    if (repeats && is_local(statement)) statement.rank = -1;
  }
}

}  // namespace

bool may_be_one_host(std::string_view one, std::string_view other) {
  const auto is_no_name = [](std::string_view host) {
    return host.empty() || host == "localhost" || holds(host, ":") ||
           host.find_first_not_of("0123456789.") == npos;
  };
  // Other output may run into the start of NCCL's lines.
  const std::string_view name = up_to_any(one, ".");
  const std::string_view other_name = up_to_any(other, ".");
  if (is_no_name(one) || is_no_name(other))
    return is_no_name(one) != is_no_name(other) || one.empty() || other.empty() || one == other;
  return name.ends_with(other_name) || other_name.ends_with(name);
}

void absorb(LoggedRun& run, LoggedRun other) {
  absorb(run.endings.job, std::move(other.endings.job));
  append(run.endings.failures, other.endings.failures);
  run.endings.closing_signals.merge(other.endings.closing_signals);
  run.watchdog.absorb(std::move(other.watchdog));
  append(run.statements, other.statements);
  append(run.nccl, other.nccl);
  if (!run.start_minute) run.start_minute = other.start_minute;
  if (other.minute) run.minute = other.minute;
  if (run.script.empty()) run.script = std::move(other.script);
  run.world_size = std::max(run.world_size, other.world_size);
  run.has_moved |= other.has_moved;
  if (other.ras) run.ras = std::move(other.ras);
}

std::vector<ImportedJob> jobs_of(LoggedRun run) {
  ImportedJob job{.statements = std::move(run.statements)};
  absorb(job, std::move(run.watchdog).finish());
  absorb(job, std::move(run.endings.job));
  if (run.ras) add_view(job, std::move(*run.ras));
  std::vector<ImportedJob> jobs = views_of(std::move(run.nccl));
  const auto view = std::find_if(jobs.rbegin(), jobs.rend(),
                                 [&](const ImportedJob& one) { return may_be_one_job(job, one); });
  if (view != jobs.rend()) {
    add_view(job, std::move(*view));
    jobs.erase(std::next(view).base());
  }
  if (job.world_size == 0 && (job.ranks.empty() || job.ranks.rbegin()->first < run.world_size))
    job.world_size = run.world_size;
  add_local_ranks(job, run.endings);
  match_by_pid(job);
  forget_repeated_local_ranks(job.statements);
  match_by_ending(job);
  share_with_ranks(job);
  if (job.world_size == 0 && !job.ranks.empty() && shows_waiting(job)) {
    job.gaps.insert(
        "The logs do not state the world size, so a rank that printed nothing would go "
        "unnoticed. NCCL_DEBUG=INFO makes them state it.");
  }
  if (!job.ranks.empty() || !job.statements.empty() || run.ras) jobs.push_back(std::move(job));
  return jobs;
}

}  // namespace ddpdiag
