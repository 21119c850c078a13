#include "tool/collect/discovery/find_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "inject/shared/environment.h"
#include "inject/shared/ring_format.h"
#include "tool/collect/discovery/job_membership.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

using Folders = std::vector<std::string>;

void require_job(const ProcessList& listed, int pid, const std::set<int>& members,
                 bool is_one_of_several) {
  const auto stat = read_process_stat(pid);
  if (!stat) throw Error{fmt::format("there is no process {} on this host.", pid)};
  if (!stat->alive()) throw Error{fmt::format("process {} ({}) has ended.", pid, stat->name)};
  // The stacks of any Python, and of any few processes, may tell something.
  const bool is_worth_a_look = std::any_of(members.begin(), members.end(), [&](int member) {
    const ListedProcess& entry = listed.at(member);
    return members.size() > 1 || entry.is_python || entry.trains || entry.hidden ||
           !placement_in(entry.environment).scheme.empty();
  });
  if (is_worth_a_look || is_one_of_several) return;
  throw Error{fmt::format(
      "process {} ({}) is no training job: it runs neither Python nor NCCL, and has started no "
      "other process. `ddpdiag attach` with no PID lists the jobs on this host.",
      pid, stat->name)};
}

std::set<int> members_of(const ProcessList& listed, std::span<const int> pids) {
  std::set<int> members;
  for (const int pid : pids) {
    if (!members.contains(pid)) members.merge(job_around(listed, pid));
  }
  return members;
}

// A master that was set after exec, or passed as an argument, is only in a process's memory.
void learn_masters(ProcessList& listed, const std::vector<int>& pids, Collector& collector) {
  if (pids.empty()) return;
  for (const Process& process : collector.take({.pids = pids}).processes) {
    const auto entry = listed.find(process.pid);
    if (entry != listed.end()) entry->second.masters = masters_named_by(process);
  }
}

bool has_connection(const ListedProcess& entry) {
  return std::any_of(entry.sockets.begin(), entry.sockets.end(),
                     [](const Socket& socket) { return !socket.listening && !socket.connecting; });
}

// Ranks that never reached their master share no socket. Only then are strangers' memories read.
void add_ranks_started_apart(ProcessList& listed, std::span<const int> pids, std::set<int>& members,
                             Collector& collector) {
  std::vector<int> strangers;
  bool any_stranger = false;
  for (const auto& [pid, entry] : listed) {
    if (!entry.trains || members.contains(pid)) continue;
    any_stranger = true;
    if (!has_connection(entry)) strangers.push_back(pid);
  }
  const auto any_member = [&](auto condition) {
    return std::any_of(members.begin(), members.end(),
                       [&](int pid) { return condition(listed.at(pid)); });
  };
  if (!any_stranger || any_member(reaches_master)) return;
  learn_masters(listed, {members.begin(), members.end()}, collector);
  if (any_member([](const ListedProcess& member) { return !member.masters.empty(); }) &&
      !any_member(reaches_master)) {
    learn_masters(listed, strangers, collector);
  }
  members.merge(members_of(listed, pids));
}

// A container's folder is reached through its root. Each folder is listed once.
std::vector<std::string> ring_folders_of(const ProcessList& listed, const std::set<int>& members) {
  std::vector<std::string> folders;
  std::error_code ignored;
  for (const int pid : members) {
    const std::string name = variable(listed.at(pid).environment, ring_folder_variable);
    if (name.empty()) continue;
    const std::string inside = proc_path(pid, name.starts_with('/') ? "root" : "cwd/") + name;
    const auto is_same = [&](const std::string& other) {
      return std::filesystem::equivalent(inside, other, ignored);
    };
    if (std::filesystem::is_directory(inside, ignored) &&
        std::none_of(folders.begin(), folders.end(), is_same)) {
      folders.push_back(is_same(name) ? name : inside);
    }
  }
  return folders;
}

}  // namespace

int process_of(int id) {
  const int pid = leading_number(value_after(read_or_empty(proc_path(id, "status")), "Tgid:"));
  return pid > 0 ? pid : id;
}

CollectRequest find_jobs(const JobQuery& query, Collector& collector) {
  const std::vector<int>& pids = query.pids;
  ProcessList listed = list_processes(collector.tcp_tables());
  std::set<int> members;
  for (const int pid : pids) {
    for (const std::string& folder : listed.contains(pid) ? Folders{} : query.abandoned_folders) {
      std::error_code ignored;
      if (std::filesystem::exists(fmt::format("{}/{}{}", folder, pid, ring::suffix), ignored))
        return {.ring_folders = {folder}};
    }
    std::set<int> job = job_around(listed, pid);
    require_job(listed, pid, job, pids.size() > 1);
    members.merge(job);
  }
  if (pids.empty()) {
    const auto slurm_jobs = tokens(query.slurm_job, ",");
    std::vector<int> trainers;
    for (const auto& [pid, entry] : listed) {
      const bool is_wanted =
          slurm_jobs.empty() ||
          std::ranges::count(slurm_jobs, variable(entry.environment, "SLURM_JOB_ID")) > 0;
      if (entry.trains && is_wanted) trainers.push_back(pid);
    }
    members = members_of(listed, trainers);
  } else {
    add_ranks_started_apart(listed, pids, members, collector);
  }
  return {.pids = {members.begin(), members.end()},
          .ring_folders = ring_folders_of(listed, members)};
}

}  // namespace ddpdiag
