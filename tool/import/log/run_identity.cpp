#include "tool/import/log/run_identity.h"

#include <algorithm>

#include "analyzers/libraries/messages.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

// One host may time out long after another has failed.
constexpr int max_minutes_apart = 6 * 60;

bool share_any(const auto& ours, const auto& theirs) {
  return std::ranges::any_of(theirs, [&](const auto& one) { return ours.contains(one); });
}

}  // namespace

RunIdentity::RunIdentity(const LoggedRun& run)
    : minute_{run.minute},
      has_launcher_{!run.endings.failures.empty() || !run.endings.summarised.empty()},
      has_timeouts_{!run.watchdog.empty()},
      has_ras_{run.ras.has_value()} {
  for (const auto& [number, rank] : run.endings.job.ranks)
    add_rank(number, rank.host, rank.process.pid);
  for (const Rank rank : run.endings.summarised) launcher_hosts_.insert(ranks_[rank].host);
  for (const auto& [pid, signal] : run.endings.closing_signals) pids_.insert(pid);
  for (const LocalFailure& failure : run.endings.failures) pids_.insert(failure.pid);
  for (const auto& [rank, digest] : run.watchdog.digests()) ranks_[rank].last_words = digest + 1;
  for (const Statement& statement : run.statements) add_statement(statement);
  for (const NcclProcess& process : run.nccl) {
    const Communicator& world = *process.world();
    add_rank(world.group_rank, process.host, process.pid);
    world_size_ = std::max(world_size_, world.size);
    for (const Communicator& end : process.communicators) {
      if (!end.name.empty()) communicators_.insert(end.name);
    }
  }
  if (run.ras) {
    for (const auto& [number, rank] : run.ras->ranks) add_rank(number, rank.host, rank.process.pid);
    for (const Statement& statement : run.ras->statements) pids_.insert(statement.pid);
    world_size_ = std::max(world_size_, run.ras->world_size);
  }
  pids_.erase(0);
}

void RunIdentity::add_rank(Rank rank, const std::string& host, int pid) {
  Seen& seen = ranks_[rank];
  if (seen.host.empty()) seen.host = host;
  if (seen.pid == 0) seen.pid = pid;
  pids_.insert(pid);
}

void RunIdentity::add_statement(const Statement& statement) {
  pids_.insert(statement.pid);
  has_py_spy_ |= statement.kind == StatementKind::stack && statement.pid > 0;
  const bool is_exception = statement.kind == StatementKind::exception;
  if (statement.survived || (!is_exception && statement.kind != StatementKind::message)) return;
  if (is_exception && statement.rank >= 0 && ranks_[statement.rank].last_words == 0)
    ranks_[statement.rank].last_words = std::hash<std::string>{}(statement.text);
  const KnownMessage* row = find_message(statement.text);
  has_errors_ |= row == nullptr || is_error(row->kind);
  if (!fault_.empty()) return;
  if (row != nullptr && is_failure(row->kind)) fault_ = row->meaning;
  if (row == nullptr && !holds(statement.text, "Dist")) fault_ = up_to_any(statement.text, ":");
}

bool RunIdentity::is_tied_to(const RunIdentity& other) const {
  return share_any(pids_, other.pids_) || share_any(communicators_, other.communicators_);
}

bool RunIdentity::is_repeated_by(const RunIdentity& later) const {
  const auto is_told_again = [&](const auto& rank) {
    const auto same = ranks_.find(rank.first);
    return same != ranks_.end() && ((same->second.pid != 0 && rank.second.pid != 0) ||
                                    (same->second.last_words != 0 && rank.second.last_words != 0));
  };
  const bool repeats_rank = std::ranges::any_of(later.ranks_, is_told_again);
  if (!later.has_launcher_) return repeats_rank && later.has_timeouts_;
  return repeats_rank || !is_of_other_hosts(later);
}

bool RunIdentity::is_of_other_hosts(const RunIdentity& other) const {
  return !launcher_hosts_.empty() && !other.launcher_hosts_.empty() &&
         !share_any(launcher_hosts_, other.launcher_hosts_);
}

bool RunIdentity::contradicts(const RunIdentity& other) const {
  const auto exceeds = [](const RunIdentity& one, int size) {
    return size > 0 &&
           (one.world_size_ > size || (!one.ranks_.empty() && one.ranks_.rbegin()->first >= size));
  };
  const auto differs = [&](const auto& rank) {
    const auto same = ranks_.find(rank.first);
    if (same == ranks_.end()) return false;
    const auto& [host, pid, last_words] = same->second;
    const Seen& theirs = rank.second;
    return (pid != 0 && theirs.pid != 0 && pid != theirs.pid) ||
           (last_words != 0 && theirs.last_words != 0 && last_words != theirs.last_words) ||
           !may_be_one_host(host, theirs.host);
  };
  if (exceeds(*this, other.world_size_) || exceeds(other, world_size_) ||
      std::ranges::any_of(other.ranks_, differs))
    return true;
  if (minute_ && other.minute_ && std::abs(*minute_ - *other.minute_) > max_minutes_apart)
    return true;
  if (!communicators_.empty() && !other.communicators_.empty())
    return !share_any(communicators_, other.communicators_);
  if (has_ras_ && other.has_ras_) return true;
  const auto is_quiet_nccl = [](const RunIdentity& one) {
    return !one.communicators_.empty() && !one.has_errors_ && !one.has_timeouts_ &&
           !one.has_launcher_;
  };
  // Each of these describes a job by itself, so little is lost by keeping it apart.
  const bool stands_alone = is_quiet_nccl(*this) != is_quiet_nccl(other) || has_ras_ ||
                            other.has_ras_ || has_py_spy_ != other.has_py_spy_ ||
                            (!fault_.empty() && !other.fault_.empty() && fault_ != other.fault_ &&
                             !is_of_other_hosts(other));
  return stands_alone && !is_tied_to(other);
}

void RunIdentity::absorb(RunIdentity other) {
  for (const auto& [number, seen] : other.ranks_) {
    add_rank(number, seen.host, seen.pid);
    if (ranks_[number].last_words == 0) ranks_[number].last_words = seen.last_words;
  }
  pids_.merge(other.pids_);
  pids_.erase(0);
  communicators_.merge(other.communicators_);
  world_size_ = std::max(world_size_, other.world_size_);
  if (!minute_) minute_ = other.minute_;
  if (fault_.empty()) fault_ = std::move(other.fault_);
  launcher_hosts_.merge(other.launcher_hosts_);
  has_launcher_ |= other.has_launcher_;
  has_timeouts_ |= other.has_timeouts_;
  has_errors_ |= other.has_errors_;
  has_ras_ |= other.has_ras_;
  has_py_spy_ |= other.has_py_spy_;
}

}  // namespace ddpdiag
