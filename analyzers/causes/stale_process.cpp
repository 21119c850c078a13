// A leftover of an earlier run holds the port, the store or a GPU.
#include <algorithm>
#include <utility>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/finding_parts.h"
#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"

namespace ddpdiag {
namespace {

bool belongs_to(const Job& job, const Process& process) {
  for (const auto* members : {&job.members, &job.doubles}) {
    for (const Member& member : *members) {
      const Process* ancestor = member.process;
      for (int depth = 0; ancestor != nullptr && depth < 16; ++depth) {
        if (ancestor == &process) return true;
        ancestor = find_process(*member.snapshot, ancestor->parent_pid);
      }
      if (std::ranges::find(member.descendants, &process) != member.descendants.end()) return true;
    }
  }
  return false;
}

bool is_leftover(const Job& job, const Member& member, const Process& process) {
  // A store that was started for this job, by a launcher elsewhere, has no rank of its own.
  const bool was_a_rank =
      !variable_of(process, "RANK").empty() || !process.trace.communicators.empty();
  const bool wanted_the_port = store_of(member).is_server;
  return process.state != RunState::gone && process.started_at < member.process->started_at &&
         (was_a_rank || wanted_the_port || process.orphan) && !belongs_to(job, process);
}

Finding blame(const JobFacts& facts, const Member& member, const Process& leftover,
              const std::string& holds) {
  std::string command;
  for (const std::string& word : leftover.command)
    command += (command.empty() ? "" : " ") + word.substr(word.rfind('/') + 1);
  // The fault is outside the job, so none of its ranks is a culprit.
  Finding finding{Cause::stale_process};
  finding.summary = fmt::format("process {} on {}, which is older than this job, holds {}.",
                                leftover.pid, member.snapshot->host, holds);
  finding.evidence.push_back(
      fmt::format("It runs `{}`, and started {} before rank {}{}.", command.substr(0, 120),
                  duration_text(member.process->started_at - leftover.started_at), member.rank,
                  leftover.orphan ? ". Its parent is gone" : ""));
  add_lines(finding, member, member.trace().site(store_of(member).site));
  add_waiters(finding, facts);
  finding.fix = fmt::format("if it is yours and left over, end it with `kill {}` and start again.",
                            leftover.pid);
  return finding;
}

Explanation holds_port(const JobFacts& facts) {
  const Job& job = facts.job;
  const Process* checked = nullptr;
  // A rank can get through start-up on the keys that the old store still holds.
  const Member* master = job.member(0);
  const bool master_is_missing = master == nullptr || master->is_gone();
  for (const Member& member : job.members) {
    const int port = store_of(member).port;
    const Process* listener = (master_is_missing || is_starting(member)) && port != 0
                                  ? listener_on(member, port)
                                  : nullptr;
    if (listener == nullptr || std::exchange(checked, listener) == listener ||
        !is_leftover(job, member, *listener))
      continue;
    Finding finding = blame(facts, member, *listener, fmt::format("port {}", port));
    finding.evidence.emplace_back(
        "The new rank 0 cannot listen there, and ranks that connect reach the old process.");
    finding.fix += " Or choose another port.";
    return Fact{finding, Strength::recorded, at(point::before_job, facts.job.ranks())};
  }
  return std::nullopt;
}

Explanation holds_gpu(const JobFacts& facts) {
  for (const Failure& failure : facts.failures) {
    const std::string message = failure.exception ? failure.exception->message : "";
    const bool lacks_gpu = message.find("CUDA") != std::string::npos &&
                           (message.find("out of memory") != std::string::npos ||
                            message.find("busy or unavailable") != std::string::npos);
    for (const Process& process : failure.member->snapshot->processes) {
      if (!lacks_gpu || !process.orphan || process.gpu_files.empty() ||
          !is_leftover(facts.job, *failure.member, process))
        continue;
      Finding finding = blame(facts, *failure.member, process, process.gpu_files.front());
      finding.evidence.push_back(
          fmt::format("Rank {} failed for want of a GPU or its memory. How much of it that process "
                      "holds is unknown.",
                      failure.member->rank));
      return Fact{finding, Strength::recorded, at(point::before_job, facts.job.ranks())};
    }
  }
  return std::nullopt;
}

}  // namespace

Explanation stale_process(const JobFacts& facts) {
  if (auto finding = holds_port(facts)) return finding;
  return holds_gpu(facts);
}

}  // namespace ddpdiag
