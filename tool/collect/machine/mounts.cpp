#include "tool/collect/machine/mounts.h"

#include <fmt/core.h>
#include <sys/vfs.h>

#include <algorithm>
#include <set>

#include "analyzers/model/words.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/sleep_point.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds patience_with_mount = 0.7;
constexpr std::size_t max_probed_mounts = 2;  // In one look.
// A disk that works ends any one request well within this.
constexpr Seconds long_disk_sleep = 3;

// A blank is "\040".
std::string unescaped_path(std::string_view text) {
  std::string path;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_code = text[at] == '\\' && at + 3 < text.size();
    path += is_code ? static_cast<char>(leading_number(text.substr(at + 1, 3), 8)) : text[at];
    if (is_code) at += 3;
  }
  return path;
}

bool is_under(std::string_view path, std::string_view point) {
  return point == "/" || path == point || (path.starts_with(point) && path[point.size()] == '/');
}

std::vector<Mount> mounts_of(int pid) {
  return parse_mounts(read_or_empty(proc_path(pid, "mountinfo")));
}

Mount mount_around(int pid, std::string_view path) {
  Mount nearest;
  for (Mount& mount : mounts_of(pid)) {
    if (is_under(path, mount.point) && mount.point.size() > nearest.point.size())
      nearest = std::move(mount);
  }
  return nearest;
}

bool is_local(const Mount& mount) {
  constexpr std::string_view types[] = {"tmpfs", "ext2", "ext3", "ext4",   "xfs",
                                        "btrfs", "f2fs", "zfs",  "overlay"};
  return std::ranges::count(types, mount.type) > 0;
}

// Empty unless it is in a call on a file. A device's driver is no file system.
std::string file_of(const Thread& thread) {
  const auto& call = thread.system_call;
  const bool is_file =
      call && call->resource == Resource::file && call->target.starts_with('/') &&
      (!call->target.starts_with("/dev/") || call->target.starts_with("/dev/shm/"));
  return is_file ? call->target : "";
}

// FUSE lets a signal end the wait for its daemon, which makes that an ordinary sleep.
bool sleeps_in_file_system(int pid, const Thread& thread) {
  if (thread.state == RunState::disk_sleep) return true;
  return thread.state == RunState::sleeping && !file_of(thread).empty() &&
         holds_any(read_task_file(pid, thread.tid, "wchan"), {"request_wait_answer", "fuse_"});
}

// "INDEX SIZE" for each that is full.
std::string list_full(int pid, std::span<const Mount> mounts) {
  constexpr std::uint64_t next_to_nothing = 1 << 20;
  std::string text;
  for (std::size_t index = 0; index < mounts.size(); ++index) {
    struct statfs space {};
    if (statfs((proc_path(pid, "root") + mounts[index].point).c_str(), &space) != 0 ||
        space.f_blocks == 0)
      continue;
    const std::uint64_t size = space.f_blocks * space.f_bsize;
    if (space.f_bavail * space.f_bsize <= std::min(next_to_nothing, size / 20) ||
        (space.f_files > 0 && space.f_ffree == 0))
      text += fmt::format("{} {}\n", index, size);
  }
  return text;
}

}  // namespace

std::vector<Mount> parse_mounts(std::string_view text) {
  // "36 35 0:36 ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS"
  std::vector<Mount> mounts;
  for (const std::string_view line : tokens(text, "\n")) {
    const std::vector<std::string_view> words = tokens(line);
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 6 || words.end() - dash < 2) continue;
    Mount mount{unescaped_path(words[4]), std::string{dash[1]}, std::string{words[2]},
                words[5].starts_with("rw")};
    std::erase_if(mounts, [&](const Mount& hidden) { return hidden.point == mount.point; });
    mounts.push_back(std::move(mount));
  }
  return mounts;
}

bool MountMonitor::answers(int pid, const std::string& path, const std::string& mount) try {
  const auto ask = [&] {
    struct statfs space {};
    statfs((proc_path(pid, "root") + path.substr(0, path.rfind('/') + 1)).c_str(), &space);
    return std::string{};
  };
  return probes_[mount].call(patience_with_mount, ask).has_value();
} catch (const Error&) {
  return true;  // The I/O process was killed, which shows nothing.
}

std::vector<Reading> MountMonitor::stuck_threads(std::span<const Process> processes,
                                                 bool is_close) {
  const Seconds now = monotonic_now();
  std::map<int, Sleep> sleeps;
  std::map<std::string, bool> answered;
  std::map<std::pair<Sign, std::string>, Reading> found;
  for (const Process& process : processes) {
    for (const Thread& thread : process.threads) {
      if (!sleeps_in_file_system(process.pid, thread)) continue;
      Sleep& sleep = sleeps[thread.tid] = {times_slept(process.pid, thread.tid), now};
      if (const auto known = sleeps_.find(thread.tid);
          known != sleeps_.end() && known->second.count == sleep.count)
        sleep = known->second;
      if (!is_close && now - sleep.since < long_disk_sleep) continue;
      const std::string file = file_of(thread);
      Mount mount = file.empty() ? Mount{} : mount_around(process.pid, file);
      if (is_close && !file.empty() && !answered.contains(mount.point) &&
          answered.size() < max_probed_mounts)
        answered[mount.point] = answers(process.pid, file, mount.point);
      const bool is_silent = answered.contains(mount.point) && !answered[mount.point];
      if (!is_silent && now - sleep.since < long_disk_sleep) continue;
      // A link may lead from a local folder to any mount.
      if (is_silent && is_local(mount)) mount = {file};
      const Sign sign = is_silent ? Sign::mount_silent : Sign::disk_sleep;
      found
          .try_emplace(
              {sign, mount.point},
              Reading{sign, mount.point, now - sleep.since, mount.type, {}, Timing::during_job})
          .first->second.pids.push_back(process.pid);
    }
  }
  sleeps_ = std::move(sleeps);
  std::vector<Reading> readings;
  readings.reserve(found.size());
  for (auto& [key, reading] : found) readings.push_back(std::move(reading));
  return readings;
}

std::vector<Reading> MountMonitor::full_disks(int pid) try {
  std::vector<Mount> mounts = mounts_of(pid);
  // Of a file system that is mounted in several places, the shortest name.
  std::ranges::stable_sort(mounts, {}, [](const Mount& mount) { return mount.point.size(); });
  std::set<std::string> devices;
  std::erase_if(mounts, [&](const Mount& mount) {
    return !mount.is_writable || !is_local(mount) || !devices.insert(mount.device).second;
  });
  const std::string text =
      disk_probe_.call(patience_with_mount, [&] { return list_full(pid, mounts); }).value_or("");
  std::vector<Reading> found;
  for (const std::string_view line : tokens(text, "\n")) {
    const Mount& mount = mounts.at(leading_number<std::size_t>(line));
    found.push_back({Sign::disk_full,
                     mount.point,
                     static_cast<double>(leading_number<std::uint64_t>(tokens(line).at(1))),
                     mount.type,
                     {},
                     Timing::during_job});
  }
  return found;
} catch (const Error&) {
  return {};
}

}  // namespace ddpdiag
