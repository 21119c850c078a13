#include "tool/run/job_writes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/job/job.h"
#include "analyzers/libraries/service_threads.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds between_glances_at_writes = 3;

// Whether the process, or one that it descends from, is among `pids`.
bool is_of_family(const Snapshot& snapshot, int pid, const std::set<int>& pids) {
  constexpr int max_depth = 64;
  for (int depth = 0; depth < max_depth && !pids.contains(pid); ++depth) {
    const Process* process = find_process(snapshot, pid);
    if (process == nullptr) return false;
    if (process->orphan) return true;  // It may have been a rank's.
    pid = process->parent_pid;
  }
  return pids.contains(pid);
}

// Each thread is in a call, or is a library's own, or sleeps until another thread wakes it.
bool all_wait(const Process& process) {
  return !process.threads.empty() && std::ranges::all_of(process.threads, [](const Thread& thread) {
    return thread.wait || waits_for_own_process(thread) || service_of(thread);
  });
}

}  // namespace

void JobWrites::follow(const std::vector<int>& pids) {
  const std::set<int> living{pids.begin(), pids.end()};
  std::erase_if(by_pid_, [&](const auto& one) { return !living.contains(one.first); });
  // A newcomer has written all that it has since the last time.
  for (const int pid : pids) {
    const auto [entry, is_new] = by_pid_.try_emplace(pid);
    if (is_new && glanced_at_ > 0) entry->second.add_look({}, {}, glanced_at_);
  }
  glanced_at_ = monotonic_now();
}

void JobWrites::tick() {
  if (monotonic_now() - glanced_at_ < between_glances_at_writes) return;
  follow(processes_());
  for (auto& [pid, writes] : by_pid_) writes.add_glance(pid, glanced_at_);
}

std::vector<FileWrite> JobWrites::look(const std::vector<int>& pids) {
  follow(pids);
  std::vector<FileWrite> found;
  for (auto& [pid, writes] : by_pid_) {
    writes.add_look(pid, monotonic_now());
    if (auto write = writes.at_risk()) found.emplace_back(std::move(*write)).pid = pid;
  }
  return found;
}

std::vector<std::string> writes_at_risk(const DiagnosedSnapshots& seen, KillScope scope) {
  const JobDiagnosis& job = seen.diagnosis.job;
  std::map<const Snapshot*, std::set<int>> ranks{{&seen.own(), {}}};
  // A rank that only waits has finished with what it wrote a moment ago.
  std::set<std::pair<const Snapshot*, int>> stuck;
  for (const RankProcess& rank : job.ranks) {
    ranks[rank.snapshot].insert(rank.process->pid);
    if (all_wait(*rank.process)) stuck.emplace(rank.snapshot, rank.process->pid);
  }
  std::vector<std::string> words;
  for (const auto& [snapshot, pids] : ranks) {
    for (const FileWrite& write : snapshot->writes) {
      if (!write.is_growing && stuck.contains({snapshot, write.pid})) continue;
      if (scope == KillScope::ranks && !is_of_family(*snapshot, write.pid, pids)) continue;
      words.push_back(fmt::format("process {}{} to write {}", write.pid,
                                  ranks.size() > 1 ? " on " + snapshot->host : "",
                                  write.file.empty() ? "its files" : write.file));
    }
  }
  return words;
}

}  // namespace ddpdiag
