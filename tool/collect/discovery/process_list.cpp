#include "tool/collect/discovery/process_list.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "analyzers/model/words.h"
#include "tool/collect/proc/maps.h"
#include "tool/collect/proc/open_files.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/system/file.h"
#include "tool/system/parallel.h"

namespace ddpdiag {
namespace {

// Anyone may read the names that PyTorch gives its threads.
bool has_torch_threads(int pid) {
  std::string names;
  for (const int tid : numbered_entries(proc_path(pid, "task"))) {
    names += read_task_file(pid, tid, "comm");
  }
  return holds_any(names, {"pt_tcpstore", "pt_gloo", "gloo_tcp_loop", "pt_nccl", "pt_elastic",
                           "pt_data_worker", "pt_main_thread"});
}

ListedProcess read_listed_process(const TaskStat& stat, OpenFiles& files) {
  const int pid = stat.id;
  const auto maps = read_maps(pid);
  ListedProcess entry{.parent_pid = stat.parent_pid,
                      .forked = stat.forked,
                      .hidden = !maps,
                      .command = read_command(pid),
                      .environment = read_environment(pid)};
  const std::string program = link_target(proc_path(pid, "exe"));
  entry.is_python = stat.name.starts_with("python") ||
                    program.substr(program.rfind('/') + 1).starts_with("python");
  entry.trains = (maps ? holds_any(*maps, {"/libtorch", "/libnccl"}) : has_torch_threads(pid)) ||
                 (entry.is_python && !placement_in(entry.environment).scheme.empty());
  entry.uses_ray = maps && holds_any(*maps, {"/ray/_raylet."});
  entry.uses_zmq = maps && holds_any(*maps, {"/libzmq"});
  if (entry.trains || entry.uses_ray) {
    entry.network = namespace_of(pid, "net");
    entry.sockets = files.sockets(pid);
    entry.masters = masters_named_by(Process{.environment = entry.environment});
  }
  return entry;
}

}  // namespace

ProcessList list_processes(TcpTables& tcp_tables) {
  ProcessList listed;
  OpenFiles files{tcp_tables};
  std::vector<std::pair<TaskStat, ListedProcess*>> unread;
  for (const auto& [pid, stat] : read_process_table()) {
    if (pid != getpid() && stat.alive()) unread.emplace_back(stat, &listed[pid]);
  }
  in_parallel(unread.size(), [&](std::size_t at) {
    *unread[at].second = read_listed_process(unread[at].first, files);
  });
  return listed;
}

Placement placement_in(const Environment& environment) {
  struct Scheme {
    const char* rank;
    const char* world_size;
  };
  // The innermost launcher first: srun may start mpirun, and either may start torchrun.
  constexpr std::array schemes{
      Scheme{"RANK", "WORLD_SIZE"}, Scheme{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      Scheme{"PMI_RANK", "PMI_SIZE"}, Scheme{"SLURM_PROCID", "SLURM_NTASKS"}};
  const auto value = [&](const char* name) { return variable(environment, name); };
  for (const Scheme& scheme : schemes) {
    Placement placement{scheme.rank, value(scheme.rank), value(scheme.world_size)};
    if (placement.rank.empty()) continue;
    if (placement.scheme == "OMPI_COMM_WORLD_RANK") placement.job = value("PMIX_NAMESPACE");
    if (placement.scheme == "SLURM_PROCID") {
      // A batch script and an interactive shell are task 0 too, whatever they go on to start.
      if (value("SLURM_STEP_ID").empty() || leading_number(placement.world_size) < 2) continue;
      placement.job = value("SLURM_JOB_ID") + '.' + value("SLURM_STEP_ID");
    }
    return placement;
  }
  return {};
}

}  // namespace ddpdiag
