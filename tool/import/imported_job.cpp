#include "tool/import/imported_job.h"

#include <algorithm>
#include <csignal>
#include <iterator>

namespace ddpdiag {
namespace {

bool has_calls(const ImportedRank& rank) { return rank.process.trace.source != TraceSource::none; }

void absorb(ImportedRank& rank, ImportedRank other) {
  Process& process = rank.process;
  if (rank.host.empty()) rank.host = std::move(other.host);
  rank.timed_out |= other.timed_out;
  if (process.pid == 0) process.pid = other.process.pid;
  if (!process.ending || (other.process.ending && other.process.ending->signal)) {
    process.ending = other.process.ending;
  }
  if (process.gpu.empty()) process.gpu = std::move(other.process.gpu);
  if (!process.sent_signal) process.sent_signal = other.process.sent_signal;
  if (process.printed.exceptions.empty()) process.printed = std::move(other.process.printed);
  if (!has_calls(rank)) process.trace = std::move(other.process.trace);
}

// After a timeout the watchdog aborts its rank and the launcher ends the rest. The hang came before
// both, and is what the snapshot shows.
void undo_teardown(ImportedJob& job) {
  const auto timed_out = [](const auto& rank) { return rank.second.timed_out; };
  if (std::none_of(job.ranks.begin(), job.ranks.end(), timed_out)) return;
  for (auto& [number, rank] : job.ranks) {
    Process& process = rank.process;
    if (!process.ending) continue;
    const std::optional<int> signal = process.ending->signal;
    if (rank.timed_out || process.sent_signal || signal == SIGABRT || signal == SIGTERM) {
      process.ending.reset();
      process.sent_signal.reset();
    }
  }
}

}  // namespace

bool may_be_one_job(const ImportedJob& a, const ImportedJob& b) {
  const auto exceeds = [](const ImportedJob& job, int size) {
    return size > 0 &&
           (job.world_size > size || (!job.ranks.empty() && job.ranks.rbegin()->first >= size));
  };
  if (exceeds(a, b.world_size) || exceeds(b, a.world_size)) return false;
  return std::all_of(b.ranks.begin(), b.ranks.end(), [&](const auto& rank) {
    const auto same = a.ranks.find(rank.first);
    const int pid = rank.second.process.pid;
    return same == a.ranks.end() || pid == 0 || same->second.process.pid == 0 ||
           same->second.process.pid == pid;
  });
}

void absorb(ImportedJob& job, ImportedJob other) {
  for (auto& [number, rank] : other.ranks) absorb(job.ranks[number], std::move(rank));
  job.world_size = std::max(job.world_size, other.world_size);
  job.taken_at = std::max(job.taken_at, other.taken_at);
  job.interrupted |= other.interrupted;
  std::ranges::move(other.statements, std::back_inserter(job.statements));
  job.gaps.merge(other.gaps);
}

std::vector<Snapshot> snapshots_of(ImportedJob job, int number) {
  undo_teardown(job);
  std::map<std::string, Snapshot> by_host;
  for (auto& [rank, imported] : job.ranks) {
    Process& process = imported.process;
    process.imported = {number, rank, job.world_size};
    for (Communicator& communicator : process.trace.communicators) {
      if (communicator.is_world) communicator.size = job.world_size;
    }
    if (process.ending) process.state = RunState::gone;
    by_host[imported.host].processes.push_back(std::move(process));
  }
  std::vector<Snapshot> snapshots;
  for (auto& [host, snapshot] : by_host) {
    snapshot.host = host;
    snapshot.taken_at = job.taken_at;
    snapshot.interrupted = job.interrupted;
    snapshots.push_back(std::move(snapshot));
  }
  if (snapshots.empty()) snapshots.emplace_back();
  snapshots.front().statements = std::move(job.statements);
  snapshots.front().gaps.assign(job.gaps.begin(), job.gaps.end());
  return snapshots;
}

}  // namespace ddpdiag
