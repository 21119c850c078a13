#include "tool/cluster/remote/slurm.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "tool/cluster/remote/host_list.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

// A job, or one component of a heterogeneous job.
struct Component {
  std::string id;
  std::string leader;  // The id that srun knows it by.
  std::string offset;  // Empty unless the job is heterogeneous.
  Hosts nodes;
};

// SQUEUE_PARTITION and its like hide jobs. In a shell of another allocation, SLURM_GPUS and its
// like describe that one, and srun would take them for options of our step.
void forget_slurm_options() {
  constexpr auto for_cluster = std::to_array<std::string_view>(
      {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_SOCKET"});
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable{*entry};
    const std::string_view name = variable.substr(0, variable.find('='));
    if ((name.starts_with("SQUEUE_") || name.starts_with("SRUN_") || name.starts_with("SLURM_")) &&
        std::ranges::count(for_cluster, name) == 0)
      names.emplace_back(name);
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

std::vector<Component> ask_squeue(const std::string& job, Seconds patience) {
  const std::string answer =
      ask_scheduler({"squeue", "--noheader", "--all", "--jobs=" + job, "--format=%A %i %N"},
                    patience, "the nodes of job " + job);
  std::vector<Component> components;
  // "8 7+1 gpu[1-2]", where a pending job has no nodes.
  for (const std::string_view line : tokens(answer, "\n")) {
    const auto fields = tokens(line);
    if (fields.size() < 2) continue;
    Component component{.id = std::string{fields[0]}, .leader = std::string{fields[0]}};
    if (const std::size_t plus = fields[1].find('+'); plus != std::string_view::npos) {
      component.leader = fields[1].substr(0, plus);
      component.offset = fields[1].substr(plus + 1);
    }
    if (fields.size() > 2) component.nodes = parse_host_list(fields[2]);
    components.push_back(std::move(component));
  }
  if (components.empty()) throw Error{fmt::format("Slurm job {} has ended.", job)};
  return components;
}

std::vector<Component> components_of(const std::string& job, Seconds patience) {
  std::vector<Component> components = ask_squeue(job, patience);
  const std::string leader = components[0].leader;
  if (std::ranges::count(components, leader, &Component::leader) != std::ssize(components)) {
    throw Error{fmt::format("{} stands for {} Slurm jobs. Name one, such as {}.", job,
                            components.size(), leader)};
  }
  if (!components[0].offset.empty() && job != leader) components = ask_squeue(leader, patience);
  return components;
}

// "gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4),nic:1".
int gpus_in(std::string_view resources) {
  constexpr int most_of_a_type = 1024;
  int count = 0;
  for (std::string_view resource : tokens(resources.substr(0, 4096), ",")) {
    if (!resource.starts_with("gpu:")) continue;
    resource = resource.substr(0, resource.find('('));
    count +=
        std::clamp(leading_number(resource.substr(resource.rfind(':') + 1)), 0, most_of_a_type);
  }
  return count;
}

// A step that names no count inherits the job's request. That is refused for --gpus, and gives one
// GPU for --gpus-per-task and none for --exclusive. --gres is refused where nodes have unequal
// shares.
Route step_of(const Component& component, int gpus) {
  const std::string srun = fmt::format(
      "srun --jobid={}{} --overlap --nodes=1 --ntasks=1 --nodelist={{host}} --mpi=none "
      "--cpu-bind=none --chdir=/ --job-name=ddpdiag --quiet",
      shell_word(component.leader),
      component.offset.empty() ? "" : " --het-group=" + shell_word(component.offset));
  const std::string without_gpus = srun + " --gres=none";
  if (gpus == 0) return {without_gpus};
  return {fmt::format("{} --gpus={} --immediate=5", srun, gpus), without_gpus};
}

}  // namespace

GpuCounts parse_gpu_counts(std::string_view details) {
  GpuCounts counts;
  std::string job;
  for (const std::string_view line : tokens(details, "\n")) {
    const auto fields = tokens(line);
    if (line.starts_with("JobId=")) job = fields[0].substr(6);
    // "Nodes=gpu[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:2(IDX:0-1)"
    if (fields.size() < 3 || !fields[0].starts_with("Nodes=") ||
        !fields[1].starts_with("CPU_IDs=") || !fields.back().starts_with("GRES="))
      continue;
    for (const std::string& node : parse_host_list(fields[0].substr(6)))
      counts[{job, node}] = gpus_in(fields.back().substr(5));
  }
  return counts;
}

RemoteHosts find_slurm_nodes(const std::string& job, Seconds patience) {
  forget_slurm_options();
  const std::vector<Component> components = components_of(job, patience);
  GpuCounts gpus = parse_gpu_counts(
      run_and_wait({"scontrol", "--details", "show", "job", components[0].leader}, patience)
          .output);
  RemoteHosts found;
  std::set<std::string> known;
  for (const Component& component : components) {
    found.slurm_jobs += (found.slurm_jobs.empty() ? "" : ",") + component.id;
    for (const std::string& node : component.nodes) {
      if (known.insert(node).second)
        found.hosts.push_back({node, {step_of(component, gpus[{component.id, node}])}});
    }
  }
  if (found.hosts.empty()) throw Error{fmt::format("Slurm job {} has no nodes yet.", job)};
  return found;
}

}  // namespace ddpdiag
