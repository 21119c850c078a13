#include "tool/run/pulse.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "analyzers/diagnose.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/ring/ring_trace.h"
#include "tool/run/ring_upkeep.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

struct JobPulse {
  Seconds progress_at = 0;
  bool waiting = false;
  std::uint64_t fingerprint = 0;
};

}  // namespace

void PulseMonitor::find_new_rings() {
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

void PulseMonitor::update(const std::string& path, Watched& watched) {
  try {
    watched.last = watched.file->pulse();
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
bool PulseMonitor::may_poll_for_nodes(Watched& launcher) {
  const ring::Header& header = launcher.last.header;
  if (header.store.time == 0 || launcher.has_had_children) return false;
  launcher.has_had_children = read_file(task_path(header.pid, header.pid, "children")) != "";
  return !launcher.has_had_children;
}

Pulse PulseMonitor::take() {
  find_new_rings();
  // Jobs side by side have different ports. Telling them apart exactly is the analysis's work.
  std::map<int, JobPulse> jobs;
  std::map<int, JobPulse> waiting_launchers;
  Pulse pulse;
  for (auto& [inode, entry] : rings_) {
    auto& [path, watched] = entry;
    if (watched.file) update(path, watched);
    const ring::Header& header = watched.last.header;
    const bool is_stuck_child = header.inherited_use.time != 0;
    const bool is_launcher = header.group_count == 0 && header.store.rank < 0 && !is_stuck_child;
    if (!is_launcher)
      pulse.progress_at = std::max(pulse.progress_at, seconds_of(header.progress_at));
    pulse.has_called |= header.call_count > 0;
    if (!watched.file || (header.flags & ring::replaced_by_exec) != 0) continue;
    if (is_launcher && !watched.last.waiting && !may_poll_for_nodes(watched)) continue;
    JobPulse& job = (is_launcher ? waiting_launchers : jobs)[header.store.port];
    job.progress_at = std::max(job.progress_at, seconds_of(header.progress_at));
    job.waiting |= watched.last.waiting || is_stuck_child;
    job.fingerprint += inode * 0x9e3779b97f4a7c15 + header.progress_at + watched.last.waits_hash +
                       header.exited.time;
  }
  // torchrun waits for the other nodes before it starts any rank.
  if (pulse.progress_at == 0) jobs.merge(waiting_launchers);
  const Seconds now = monotonic_now();
  for (const auto& [port, job] : jobs) {
    const Seconds idle = now - job.progress_at;
    pulse.idle = std::max(pulse.idle, idle);
    if (job.waiting) pulse.idle_waiting = std::max(pulse.idle_waiting, idle);
    if (idle >= deadlock_idle) pulse.fingerprint += job.fingerprint;
  }
  return pulse;
}

std::optional<Seconds> PulseMonitor::last_progress_of(int pid) const {
  std::optional<Seconds> latest;
  for (const auto& [inode, entry] : rings_) {
    const ring::Header& header = entry.second.last.header;
    if (header.pid == pid) latest = std::max(latest.value_or(0), seconds_of(header.progress_at));
  }
  return latest;
}

}  // namespace ddpdiag
