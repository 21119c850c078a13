#include "tool/run/ring_progress.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/ring/ring_trace.h"
#include "tool/run/ring_upkeep.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

std::uint64_t lull_id(Lull::Kind kind, std::uint64_t subject, std::uint64_t since) {
  return (subject * 4 + static_cast<std::uint64_t>(kind)) * 0x9e3779b97f4a7c15 + since;
}

class JobProgress {
 public:
  void add(std::uint64_t inode, const RingCounters& ring) {
    const ring::Header& header = ring.header;
    progress_at_ = std::max(progress_at_, header.progress_at);
    state_ += inode + header.progress_at + header.exited.time;
    // A forked child's call on what it inherited never finishes.
    is_waiting_ |= ring.has_unfinished_call || header.inherited_use.time != 0;
    if (header.exited.time != 0) return;
    std::uint64_t waits_since = UINT64_MAX;
    for (const RingCounters::Thread& thread : ring.threads) {
      threads_.push_back(thread);
      is_waiting_ |= thread.waits;
      if (thread.waits) waits_since = std::min(waits_since, thread.since);
    }
    all_wait_since_ = std::max(all_wait_since_, header.call_count > 0 ? waits_since : UINT64_MAX);
  }

  void report(RingProgress& progress, Seconds now) const {
    const auto add_lull = [&](Lull::Kind kind, std::uint64_t subject, std::uint64_t since) {
      progress.lulls.push_back({kind, lull_id(kind, subject, since), now - seconds_of(since)});
    };
    const auto kind_of = [](bool waits) { return waits ? Lull::Kind::wait : Lull::Kind::silence; };
    progress.idle = std::max(progress.idle, now - seconds_of(progress_at_));
    add_lull(kind_of(is_waiting_), state_, progress_at_);
    for (const RingCounters::Thread& thread : threads_)
      add_lull(kind_of(thread.waits), thread.tid, thread.since);
    if (all_wait_since_ != 0 && all_wait_since_ != UINT64_MAX)
      add_lull(Lull::Kind::all_wait, 0, all_wait_since_);
  }

 private:
  std::uint64_t progress_at_ = 0;
  std::uint64_t state_ = 0;  // Changes with each call, and when a rank ends.
  std::uint64_t all_wait_since_ = 0;
  bool is_waiting_ = false;
  std::vector<RingCounters::Thread> threads_;
};

}  // namespace

void ProgressMonitor::find_new_rings() {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder{opendir(folder_.c_str())};
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (rings_.contains(entry->d_ino) || !std::string_view{entry->d_name}.ends_with(ring::suffix))
      continue;
    const std::string path = folder_ + "/" + entry->d_name;
    try {
      RingFile file{path};
      if (file.is_ready()) rings_[entry->d_ino] = {path, Watched{std::move(file)}};
    } catch (const Error&) {
      continue;  // A snapshot will say what is wrong with it.
    }
  }
}

void ProgressMonitor::update(const std::string& path, Watched& watched) {
  try {
    watched.last = watched.file->progress();
  } catch (const Error&) {
    return watched.file.reset();
  }
  const ring::Header& header = watched.last.header;
  if (header.reaped.time == 0) return;
  watched.file.reset();
  // After an exec the name belongs to the next program's ring.
  if ((header.flags & ring::replaced_by_exec) == 0) trim_ring(path, header);
}

// In a dynamic rendezvous torchrun polls its store, which no hook sees as a wait.
bool ProgressMonitor::may_poll_for_nodes(Watched& launcher) {
  const ring::Header& header = launcher.last.header;
  if (header.store.time == 0 || launcher.has_had_children) return false;
  launcher.has_had_children = read_file(task_path(header.pid, header.pid, "children")) != "";
  return !launcher.has_had_children;
}

RingProgress ProgressMonitor::take() {
  find_new_rings();
  // Jobs side by side have different ports. Telling them apart exactly is the analysis's work.
  std::map<int, JobProgress> jobs;
  std::map<int, JobProgress> waiting_launchers;
  RingProgress progress;
  for (auto& [inode, entry] : rings_) {
    auto& [path, watched] = entry;
    if (watched.file) update(path, watched);
    const ring::Header& header = watched.last.header;
    const bool is_stuck_child = header.inherited_use.time != 0;
    const bool is_launcher = header.group_count == 0 && header.store.rank < 0 && !is_stuck_child;
    if (!is_launcher)
      progress.progress_at = std::max(progress.progress_at, seconds_of(header.progress_at));
    progress.has_called |= header.call_count > 0;
    if (!watched.file || (header.flags & ring::replaced_by_exec) != 0) continue;
    const bool waits = std::ranges::any_of(watched.last.threads, &RingCounters::Thread::waits);
    if (is_launcher && !waits && !may_poll_for_nodes(watched)) continue;
    (is_launcher ? waiting_launchers : jobs)[header.store.port].add(inode, watched.last);
  }
  // torchrun waits for the other nodes before it starts any rank.
  if (progress.progress_at == 0) jobs.merge(waiting_launchers);
  const Seconds now = monotonic_now();
  for (const auto& [port, job] : jobs) job.report(progress, now);
  return progress;
}

std::optional<Seconds> ProgressMonitor::last_progress_of(int pid) const {
  std::optional<Seconds> latest;
  for (const auto& [inode, entry] : rings_) {
    const ring::Header& header = entry.second.last.header;
    if (header.pid == pid) latest = std::max(latest.value_or(0), seconds_of(header.progress_at));
  }
  return latest;
}

}  // namespace ddpdiag
