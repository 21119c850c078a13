// What a process's control groups, of version 1 or 2, say about it: frozen, or out of memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ddpdiag {

// Folders in this process's view of the file system; empty where nothing is mounted.
struct Cgroups {
  std::string memory;   // Version 1.
  std::string freezer;  // Version 1.
  std::string unified;
  std::string cpu;  // Version 1.

  auto operator<=>(const Cgroups&) const = default;  // NOLINT(modernize-use-nullptr)
};

// From the texts of /proc/PID/cgroup and of this process's mountinfo.
Cgroups locate_cgroups(std::string_view membership, std::string_view mounts);
Cgroups cgroups_of(int pid);

bool is_frozen(const Cgroups& cgroups);
// Nothing once the group is removed.
std::optional<std::uint64_t> oom_kill_count(const Cgroups& cgroups);

}  // namespace ddpdiag
