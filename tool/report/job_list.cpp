#include "tool/report/job_list.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_command_bytes = 100;

struct Entry {
  int pid = 0;  // One to attach to.
  int world_size = 0;
  RankSet ranks;
  RankSet orphans;
  Seconds age = 0;
  std::string command;
};

// The command line of a spawned rank is multiprocessing's: its parent's names the script.
std::string command_of(const Snapshot& snapshot, const Process& rank) {
  std::string command = fmt::format("{}", fmt::join(rank.command, " "));
  if (command.find("from multiprocessing.") == std::string::npos) return command;
  for (const Process& parent : snapshot.processes) {
    if (parent.pid == rank.parent_pid) return fmt::format("{}", fmt::join(parent.command, " "));
  }
  return command;
}

std::vector<Entry> entries(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  std::vector<Entry> found;
  for (const JobDiagnosis* job : all_jobs(diagnosis)) {
    Entry entry{.world_size = job->world_size};
    for (const RankProcess& rank : job->ranks) {
      const Process& process = *rank.process;
      if (process.state == RunState::gone) continue;
      if (entry.ranks.empty()) {
        entry.pid = process.pid;
        entry.age = snapshot.taken_at - process.started_at;
        entry.command = command_of(snapshot, process);
      }
      entry.ranks.insert(rank.rank);
      if (process.orphan) entry.orphans.insert(rank.rank);
    }
    if (!entry.ranks.empty()) found.push_back(std::move(entry));
  }
  std::sort(found.begin(), found.end(),
            [](const Entry& left, const Entry& right) { return left.pid < right.pid; });
  return found;
}

// The jobs that have ended, and why processes that look like trainers could not be placed in one.
std::vector<std::string> notes(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  std::vector<std::string> found;
  for (const JobDiagnosis* job : all_jobs(diagnosis)) {
    const auto is_gone = [](const RankProcess& rank) {
      return rank.process->state == RunState::gone;
    };
    if (job->ranks.empty() || !std::ranges::all_of(job->ranks, is_gone)) continue;
    const Process& first = *job->ranks.front().process;
    found.push_back(fmt::format("`{}` has ended and left its rings: ddpdiag attach {}",
                                command_of(snapshot, first).substr(0, max_command_bytes),
                                first.pid));
  }
  for (const Process& process : snapshot.processes) {
    if (process.state != RunState::gone && process.directory.empty() && !process.gaps.empty()) {
      found.push_back(process.gaps.front());
    }
  }
  return found;
}

}  // namespace

std::string job_list_text(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  const std::vector<Entry> jobs = entries(snapshot, diagnosis);
  constexpr auto row = "{:<9}{:<16}{:<13}{}\n";
  std::string text =
      jobs.empty() ? fmt::format("No training job was found on {}.\n", printable(snapshot.host))
                   : fmt::format(row, "PID", "RANKS", "AGE", "COMMAND");
  for (const Entry& job : jobs) {
    text +=
        fmt::format(row, job.pid, fmt::format("{} of {} ", job.ranks.ranges(), job.world_size),
                    duration_text(job.age), printable(job.command.substr(0, max_command_bytes)));
    if (!job.orphans.empty()) {
      text += fmt::format("{:9}{} {} orphaned: the process that started {} is gone\n", "",
                          job.orphans.text(), job.orphans.verb("is", "are"),
                          job.orphans.verb("it", "them"));
    }
  }
  if (!jobs.empty()) text += "\nTo examine a job: ddpdiag attach PID\n";
  for (const std::string& note : notes(snapshot, diagnosis)) text += printable(note) + '\n';
  return text;
}

std::string job_list_json(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  std::vector<std::string> jobs;
  for (const Entry& job : entries(snapshot, diagnosis)) {
    jobs.push_back(fmt::format(
        R"({{"pid":{},"world_size":{},"ranks":[{}],"orphaned_ranks":[{}],"age":{:.0f},"command":{}}})",
        job.pid, job.world_size, fmt::join(job.ranks, ","), fmt::join(job.orphans, ","), job.age,
        json_string(job.command)));
  }
  std::vector<std::string> unknowns = notes(snapshot, diagnosis);
  std::transform(unknowns.begin(), unknowns.end(), unknowns.begin(), json_string);
  return fmt::format(R"({{"schema":1,"host":{},"jobs":[{}],"unknowns":[{}]}})",
                     json_string(snapshot.host), fmt::join(jobs, ","), fmt::join(unknowns, ",")) +
         '\n';
}

}  // namespace ddpdiag
