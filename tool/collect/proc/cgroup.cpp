#include "tool/collect/proc/cgroup.h"

#include <algorithm>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

bool lists(std::string_view list, std::string_view controller) {
  const auto names = tokens(list, ",");
  return std::find(names.begin(), names.end(), controller) != names.end();
}

// "4:memory:/job", or "0::/job" for version 2, whose controller is "" here.
std::string_view group_path(std::string_view membership, std::string_view controller) {
  for (std::string_view line : tokens(membership, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (controller.empty() ? controllers.empty() : lists(controllers, controller)) {
      return line.substr(line.find(':') + 1);
    }
  }
  return {};
}

// "40 36 0:36 ROOT MOUNT-POINT OPTIONS... - TYPE SOURCE CONTROLLERS". In a container, ROOT is the
// container's own group.
std::string group_folder(std::string_view membership, std::string_view mounts,
                         std::string_view controller) {
  const std::string_view path = group_path(membership, controller);
  for (const std::string_view line : tokens(mounts, "\n")) {
    const auto fields = tokens(line);
    if (fields.size() < 10 || !path.starts_with(fields[3])) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type == "cgroup2"
                           : type == "cgroup" && lists(fields.back(), controller)) {
      return std::string{fields[4]}.append(path.substr(fields[3] == "/" ? 0 : fields[3].size()));
    }
  }
  return {};
}

std::string read_in(const std::string& folder, const char* name) {
  return folder.empty() ? std::string{} : read_or_empty(folder + '/' + name);
}

}  // namespace

Cgroups locate_cgroups(std::string_view membership, std::string_view mounts) {
  return {.memory = group_folder(membership, mounts, "memory"),
          .freezer = group_folder(membership, mounts, "freezer"),
          .unified = group_folder(membership, mounts, ""),
          .cpu = group_folder(membership, mounts, "cpu")};
}

Cgroups cgroups_of(int pid) {
  static const std::string mounts = [] {
    std::string lines;
    const std::string all = read_or_empty("/proc/self/mountinfo");
    for (const std::string_view line : tokens(all, "\n")) {
      if (line.find(" - cgroup") != std::string_view::npos) lines.append(line).push_back('\n');
    }
    return lines;
  }();
  return locate_cgroups(read_or_empty(proc_path(pid, "cgroup")), mounts);
}

bool is_frozen(const Cgroups& cgroups) {
  return read_in(cgroups.freezer, "freezer.state").starts_with("FROZEN") ||
         value_after(read_in(cgroups.unified, "cgroup.events"), "frozen ") == "1";
}

std::optional<std::uint64_t> oom_kill_count(const Cgroups& cgroups) {
  const std::string counters = cgroups.memory.empty()
                                   ? read_in(cgroups.unified, "memory.events")
                                   : read_in(cgroups.memory, "memory.oom_control");
  const std::string_view count = value_after(counters, "oom_kill ");
  if (count.empty()) return std::nullopt;
  return leading_number<std::uint64_t>(count);
}

}  // namespace ddpdiag
