#include "tool/collect/machine/load.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr Seconds quota_window = 10;
constexpr std::uint64_t fewest_periods = 2;
constexpr double abnormal_share = 0.25;

// In CPUs. 0 if the group has none.
double quota_in(const std::string& folder) {
  std::string text = read_or_empty(folder + "/cpu.max");
  if (text.empty())
    text =
        read_or_empty(folder + "/cpu.cfs_quota_us") + read_or_empty(folder + "/cpu.cfs_period_us");
  const std::vector<std::string_view> words = tokens(text);
  const auto period = words.size() == 2 ? leading_number<std::int64_t>(words[1]) : 0;
  return period > 0 ? static_cast<double>(
                          std::max<std::int64_t>(leading_number<std::int64_t>(words[0]), 0)) /
                          static_cast<double>(period)
                    : 0;
}

bool has_file(const std::string& folder, const char* name) {
  return access((folder + '/' + name).c_str(), F_OK) == 0;
}

}  // namespace

void LoadMonitor::set(Reading reading, bool is_abnormal) {
  const std::pair key{reading.sign, reading.part};
  reading.timing = Timing::during_job;
  if (is_abnormal) {
    readings_[key] = std::move(reading);
  } else {
    readings_.erase(key);
  }
}

void LoadMonitor::look_at_quota(const std::string& folder, const std::vector<int>& pids,
                                Seconds now) {
  const double cpus = quota_in(folder);
  if (cpus == 0) return set({Sign::cpu_throttled, folder}, false);
  const std::string stat = read_or_empty(folder + "/cpu.stat");
  const Periods present{now, leading_number<std::uint64_t>(value_after(stat, "nr_periods ")),
                        leading_number<std::uint64_t>(value_after(stat, "nr_throttled "))};
  Quota& quota = quotas_.try_emplace(folder, Quota{present, present}).first->second;
  if (now - quota.newer.time > quota_window) quota = {quota.newer, present};
  if (present.all < quota.older.all + fewest_periods || present.throttled < quota.older.throttled)
    return;
  const double share = static_cast<double>(present.throttled - quota.older.throttled) /
                       static_cast<double>(present.all - quota.older.all);
  set({Sign::cpu_throttled, folder, share, fmt::format("{:.3g} CPU{}", cpus, cpus == 1 ? "" : "s"),
       pids},
      share >= abnormal_share);
}

void LoadMonitor::look(const std::map<Cgroups, std::vector<int>>& members, Seconds now) {
  std::map<std::string, std::vector<int>> by_cpu_group;
  std::map<std::string, std::vector<int>> by_pressure_group;
  for (const auto& [groups, pids] : members) {
    // Kubernetes and Slurm set limits on the groups above a process's own.
    for (std::string folder = groups.cpu.empty() ? groups.unified : groups.cpu;
         !folder.empty() && has_file(folder, "cgroup.procs"); folder.erase(folder.rfind('/'))) {
      if (!folder.ends_with('/')) std::ranges::copy(pids, std::back_inserter(by_cpu_group[folder]));
    }
    // The root group has no events, and stands for the host.
    const bool has_own = !groups.unified.empty() && has_file(groups.unified, "cgroup.events");
    std::ranges::copy(pids, std::back_inserter(by_pressure_group[has_own ? groups.unified : ""]));
  }
  for (const auto& [folder, pids] : by_cpu_group) look_at_quota(folder, pids, now);
  for (const auto& [folder, pids] : by_pressure_group) {
    for (const auto& [sign, name] :
         {std::pair{Sign::memory_pressure, "memory"}, std::pair{Sign::io_pressure, "io"}}) {
      const std::string path = folder.empty() ? fmt::format("/proc/pressure/{}", name)
                                              : fmt::format("{}/{}.pressure", folder, name);
      const double share = leading_number(value_after(read_or_empty(path), "full avg10=")) / 100.0;
      set({sign, folder, share, "", pids}, share >= abnormal_share);
    }
  }
}

std::vector<Reading> LoadMonitor::readings(std::span<const Process> processes) const {
  std::vector<Reading> found;
  for (const auto& entry : readings_) {
    const std::vector<int>& pids = entry.second.pids;
    if (std::ranges::any_of(
            processes, [&](const Process& one) { return std::ranges::count(pids, one.pid) > 0; }))
      found.push_back(entry.second);
  }
  return found;
}

}  // namespace ddpdiag
