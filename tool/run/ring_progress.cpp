#include "tool/run/ring_progress.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "analyzers/program/traceback_parser.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/collect/ring/ring_trace.h"
#include "tool/run/ring_upkeep.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// A rank that is still there after this long has got over its error.
constexpr Seconds time_of_failure = 2;

std::uint64_t period_id(IdlePeriod::Kind kind, std::uint64_t subject, std::uint64_t since) {
  return (subject * 4 + static_cast<std::uint64_t>(kind)) * 0x9e3779b97f4a7c15 + since;
}

// A rank has printed a traceback after the first `known` bytes of its stderr.
bool has_raised(const RingFile& file, const ring::Header& header, std::uint64_t known) {
  if (header.call_count == 0 || header.stderr_size <= known) return false;
  const std::string tail = file.stderr_tail(header.stderr_size);
  const std::size_t fresh = std::min<std::uint64_t>(header.stderr_size - known, tail.size());
  return tail.find(traceback_start, tail.size() - fresh) != tail.npos;
}

class JobProgress {
 public:
  void add(std::uint64_t inode, const RingCounters& ring, Seconds raised_at) {
    const ring::Header& header = ring.header;
    progress_at_ = std::max(progress_at_, header.progress_at);
    state_ += inode + header.progress_at + header.exited.time;
    // A forked child's call on what it inherited never finishes.
    is_waiting_ |= ring.has_unfinished_call || header.inherited_use.time != 0;
    // Python takes a while to exit after its traceback, and the launcher then no time at all.
    failed_at_ = std::max(
        {failed_at_, raised_at, header.exited.value != 0 ? seconds_of(header.exited.time) : 0});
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
    const auto add_period = [&](IdlePeriod::Kind kind, std::uint64_t subject, std::uint64_t since) {
      progress.idle_periods.push_back(
          {kind, period_id(kind, subject, since), now - seconds_of(since)});
    };
    const auto kind_of = [](bool waits) {
      return waits ? IdlePeriod::Kind::wait : IdlePeriod::Kind::silence;
    };
    progress.idle = std::max(progress.idle, now - seconds_of(progress_at_));
    add_period(kind_of(is_waiting_), state_, progress_at_);
    for (const RingCounters::Thread& thread : threads_)
      add_period(kind_of(thread.waits), thread.tid, thread.since);
    if (all_wait_since_ != 0 && all_wait_since_ != UINT64_MAX)
      add_period(IdlePeriod::Kind::all_wait, 0, all_wait_since_);
    if (is_waiting_ && now - failed_at_ < time_of_failure)
      add_period(IdlePeriod::Kind::failure, 0, static_cast<std::uint64_t>(failed_at_ * 1e9));
  }

 private:
  std::uint64_t progress_at_ = 0;
  std::uint64_t state_ = 0;  // Changes with each call, and when a rank ends.
  std::uint64_t all_wait_since_ = 0;
  Seconds failed_at_ = 0;
  bool is_waiting_ = false;
  std::vector<RingCounters::Thread> threads_;
};

}  // namespace

ProgressMonitor::ProgressMonitor(std::string folder)
    : folder_{std::move(folder)}, own_namespace_{namespace_of(getpid(), "pid")} {}

void ProgressMonitor::find_new_rings() {
  constexpr int most_failure_marks = 16;
  int failure_marks = 0;
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder{opendir(folder_.c_str())};
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    const std::string path = folder_ + "/" + entry->d_name;
    if (name.find(ring::failure_infix) != name.npos && ++failure_marks > most_failure_marks)
      unlink(path.c_str());
    if (!name.ends_with(ring::suffix)) continue;
    if (const auto known = rings_.find(entry->d_ino); known != rings_.end()) {
      known->second.first = path;
      continue;
    }
    try {
      RingFile file{path};
      if (file.is_ready()) rings_[entry->d_ino] = {path, Watched{std::move(file)}};
    } catch (const Error&) {
      continue;  // A snapshot will say what is wrong with it.
    }
  }
}

// No hook sees the end of a child whose parent ignores SIGCHLD, or calls system().
bool ProgressMonitor::has_vanished(Watched& watched) const {
  constexpr Seconds between_checks = 2;
  constexpr Seconds longest_exit = 60;
  const ring::Header& header = watched.last.header;
  const Seconds now = monotonic_now();
  if (header.pid_namespace != own_namespace_)
    return header.exited.time != 0 && now - seconds_of(header.exited.time) > longest_exit;
  if (header.exited.time == 0 && now - watched.seen_alive_at < between_checks) return false;
  watched.seen_alive_at = now;
  const auto stat = read_process_stat(header.pid);
  return stat ? stat->start_ticks != header.start_ticks
              : kill(header.pid, 0) != 0 && errno == ESRCH;
}

void ProgressMonitor::update(std::uint64_t inode, const std::string& path, Watched& watched) const {
  try {
    const std::uint64_t printed = watched.last.header.stderr_size;
    watched.last = watched.file->progress();
    if (has_raised(*watched.file, watched.last.header, printed))
      watched.raised_at = monotonic_now();
  } catch (const Error&) {
    return watched.file.reset();
  }
  const ring::Header& header = watched.last.header;
  if (header.reaped.time == 0 && !has_vanished(watched)) return;
  watched.file.reset();
  watched.bytes = trim_ring(path, inode, header);
}

std::vector<FinishedRing> ProgressMonitor::finished() const {
  std::vector<FinishedRing> rings;
  for (const auto& [inode, entry] : rings_) {
    const ring::Header& header = entry.second.last.header;
    if (entry.second.bytes == 0) continue;
    rings.push_back({inode, header.pid_namespace == own_namespace_ ? header.pid : 0,
                     seconds_of(header.started_at), entry.second.bytes});
  }
  return rings;
}

void ProgressMonitor::remove(std::uint64_t inode) {
  if (const auto ring = rings_.extract(inode)) remove_ring(ring.mapped().first, inode);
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
    if (watched.file) update(inode, path, watched);
    const ring::Header& header = watched.last.header;
    const bool is_stuck_child = header.inherited_use.time != 0;
    const bool is_launcher = header.group_count == 0 && header.store.rank < 0 && !is_stuck_child;
    if (!is_launcher)
      progress.progress_at = std::max(progress.progress_at, seconds_of(header.progress_at));
    progress.has_called |= header.call_count > 0;
    if (!watched.file || (header.flags & ring::replaced_by_exec) != 0) continue;
    const bool waits = std::ranges::any_of(watched.last.threads, &RingCounters::Thread::waits);
    if (is_launcher && !waits && !may_poll_for_nodes(watched)) continue;
    (is_launcher ? waiting_launchers : jobs)[header.store.port].add(inode, watched.last,
                                                                    watched.raised_at);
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
