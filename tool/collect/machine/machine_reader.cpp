#include "tool/collect/machine/machine_reader.h"

#include <unistd.h>

#include <algorithm>

namespace ddpdiag {
namespace {

constexpr Seconds between_port_reads = 5;
constexpr Seconds between_load_reads = 1;

bool has_failed(const Process& process) {
  const auto& ending = process.ending;
  return (ending && (ending->signal || ending->exit_code.value_or(0) != 0)) ||
         !process.printed.exceptions.empty() || process.trace.device_error ||
         (!process.threads.empty() && process.threads.front().exception);
}

// Empty if it works on none, or on several.
std::string gpu_of(const NcclState& nccl) {
  const bool is_one = !nccl.ends.empty() && std::ranges::all_of(nccl.ends, [&](const NcclEnd& end) {
    return end.gpu == nccl.ends.front().gpu;
  });
  return is_one ? nccl.ends.front().gpu : "";
}

}  // namespace

MachineReader::MachineReader() { ports_.look({}); }

void MachineReader::name_gpus(std::vector<Process>& processes) {
  std::map<int, std::string> known;
  for (Process& process : processes) {
    process.gpu = process.nccl && !process.nccl->ends.empty() ? gpu_of(*process.nccl)
                                                              : gpus_by_pid_[process.pid];
    known[process.pid] = process.gpu;
  }
  gpus_by_pid_ = std::move(known);
}

void MachineReader::look_at_load(const Snapshot& snapshot) {
  std::map<Cgroups, std::vector<int>> members;
  for (const Process& process : snapshot.processes) {
    if (process.state != RunState::gone) members[cgroups_of(process.pid)].push_back(process.pid);
  }
  load_.look(members, load_read_at_ = snapshot.taken_at);
}

void MachineReader::add_readings(Snapshot& snapshot, bool is_close) {
  std::vector<Process>& processes = snapshot.processes;
  if (processes.empty()) return;
  name_gpus(processes);
  std::set<int> failed;
  for (const Process& process : processes) {
    if (has_failed(process)) failed.insert(process.pid);
  }
  const bool has_new_failure =
      !std::includes(failed_.begin(), failed_.end(), failed.begin(), failed.end());
  failed_ = std::move(failed);
  if (has_new_failure) {
    const auto living = std::ranges::find_if(processes, [](const Process& one) {
      return one.state != RunState::gone && !one.trace.communicators.empty();
    });
    // A job may clear its files away as it ends.
    std::vector<Reading> full =
        mounts_.full_disks(living == processes.end() ? getpid() : living->pid);
    if (!full.empty()) full_disks_ = std::move(full);
  }
  if (failed_.empty()) full_disks_.clear();
  const bool is_thorough = is_close || has_new_failure;
  if (is_thorough || snapshot.taken_at - load_read_at_ >= between_load_reads)
    look_at_load(snapshot);
  if (is_thorough || snapshot.taken_at - ports_read_at_ >= between_port_reads) {
    ports_.look(processes);
    ports_read_at_ = snapshot.taken_at;
  }
  if (is_thorough) gpus_.refresh();
  const Seconds job_start =
      std::ranges::min_element(processes, {}, &Process::started_at)->started_at;
  for (const std::vector<Reading>& some :
       {gpus_.readings(job_start), ports_.readings(), load_.readings(processes),
        mounts_.stuck_threads(processes, is_close), full_disks_})
    snapshot.readings.insert(snapshot.readings.end(), some.begin(), some.end());
}

}  // namespace ddpdiag
