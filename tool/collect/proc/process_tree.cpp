#include "tool/collect/proc/process_tree.h"

#include <fmt/core.h>

#include <set>

#include "analyzers/libraries/launchers.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

// A launcher that is a container's first process did start its children.
bool adopts_orphans(const TaskStat& process) {
  if (process.name == "systemd") return true;
  if (inner_id(process.id, process.id) != 1) return false;
  const std::string program = link_target(proc_path(process.id, "exe"));
  return program.find("python") == std::string::npos && !is_launcher_name(process.name);
}

bool is_service(int pid) {
  const std::string mark = fmt::format("SYSTEMD_EXEC_PID={}", pid) + '\0';
  return read_or_empty(proc_path(pid, "environ")).find(mark) != std::string::npos;
}

}  // namespace

ProcessTable read_process_table() {
  ProcessTable table;
  for (const int pid : numbered_entries("/proc")) {
    auto stat = read_process_stat(pid);
    if (stat && !stat->kernel_thread) table.emplace(pid, std::move(*stat));
  }
  return table;
}

std::vector<int> descendants_in(const ProcessTable& table, int pid) {
  std::multimap<int, int> children;
  for (const auto& [child, stat] : table) children.emplace(stat.parent_pid, child);
  std::vector<int> found{pid};
  std::set<int> seen{pid};  // The table is not read in one step: a reused pid could close a loop.
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (auto [child, end] = children.equal_range(found[next]); child != end; ++child) {
      if (seen.insert(child->second).second) found.push_back(child->second);
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<int> descendants_of(int pid) {
  const ProcessTable table = read_process_table();
  std::vector<int> found = descendants_in(table, pid);
  std::erase_if(found, [&](int child) { return !table.at(child).alive(); });
  return found;
}

bool looks_adopted(const TaskStat& process) {
  const auto parent = read_process_stat(process.parent_pid);
  if (!parent || parent->session == process.session) return false;
  // A session is inherited, so one that neither of them leads came from another parent.
  if (process.session != process.id && parent->session != parent->id) return true;
  return adopts_orphans(*parent) && !is_service(process.id);
}

}  // namespace ddpdiag
