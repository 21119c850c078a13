#include "analyzers/explain/driver.h"

#include <algorithm>
#include <set>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/libraries/launchers.h"
#include "analyzers/libraries/worker_loops.h"

namespace ddpdiag {
namespace {

struct Driver {
  const Member* neighbour = nullptr;  // A rank of its host.
  const Process* process = nullptr;
  const Thread* thread = nullptr;
};

// An engine that is itself an installed package has no line of the user's.
const Thread* driving_thread(const Process& process) {
  if (process.state == RunState::gone || process.threads.empty()) return nullptr;
  const auto found = std::ranges::find_if(process.threads, [](const Thread& thread) {
    return std::ranges::any_of(thread.python, is_user_frame);
  });
  const Thread& thread = found != process.threads.end() ? *found : process.threads.front();
  return user_frames(thread.python).empty() ? nullptr : &thread;
}

bool is_rank(const Job& job, const Process& process) {
  return std::ranges::count(job.members, &process, &Member::process) > 0;
}

std::optional<Driver> driver_above(const Job& job, const Member& worker, WorkerLoop loop) {
  constexpr int max_depth = 8;
  const Process* process = worker.process;
  for (int depth = 0; depth < max_depth; ++depth) {
    process = find_process(*worker.snapshot, process->parent_pid);
    if (process == nullptr || is_rank(job, *process)) break;
    const Thread* thread = driving_thread(*process);
    if (thread == nullptr || (loop == WorkerLoop::ray && is_rays_own(*process))) continue;
    if (is_launching(thread->python)) break;
    return Driver{&worker, process, thread};
  }
  return std::nullopt;
}

// On a cluster that was started beforehand, the driver is no ancestor of its actors.
std::optional<Driver> only_ray_driver(const Job& job) {
  std::vector<Driver> drivers;
  std::set<const Snapshot*> searched;
  for (const Member& member : job.members) {
    if (!searched.insert(member.snapshot).second) continue;
    for (const Process& process : member.snapshot->processes) {
      const Thread* thread = is_rays_own(process) ? nullptr : driving_thread(process);
      if (thread != nullptr && find_frame(thread->python, "/ray/") != nullptr &&
          !is_rank(job, process))
        drivers.push_back({&member, &process, thread});
    }
  }
  return drivers.size() == 1 ? std::optional{drivers.front()} : std::nullopt;
}

// A rank with children may be waiting for one of them.
WorkerLoop loop_of(const AwaitedRank& awaited) {
  const Thread* thread = awaited.chain.front().thread;
  if (thread == nullptr || awaited.chain.size() > 1) return WorkerLoop::none;
  const WorkerLoop loop = worker_loop_of(*thread);
  const bool has_children =
      std::ranges::any_of(awaited.member->descendants, [](const Process* child) {
        return child->state != RunState::gone && driving_thread(*child) != nullptr;
      });
  return loop != WorkerLoop::ray && has_children ? WorkerLoop::none : loop;
}

void put_lines_first(Finding& finding, const Driver& driver, Rank worker) {
  Finding lines;
  add_lines(lines, *driver.neighbour, driver.thread->python, 2,
            fmt::format("driver {}", driver.process->pid));
  for (Location& location : lines.locations) location.rank = worker;
  finding.locations.insert(finding.locations.begin(), lines.locations.begin(),
                           lines.locations.end());
  finding.locations.resize(std::min(finding.locations.size(), max_locations));
}

}  // namespace

void add_driver(Finding& finding, const JobFacts& facts, const AwaitedRank& awaited) {
  const WorkerLoop loop = loop_of(awaited);
  if (loop == WorkerLoop::none || facts.graph.edges.empty()) return;
  const Member& worker = *awaited.member;
  std::optional<Driver> driver = driver_above(facts.job, worker, loop);
  if (loop == WorkerLoop::ray) {
    if (!driver) driver = only_ray_driver(facts.job);
    finding.fix =
        "a method that communicates must run on every actor of the group at once: call `.remote()` "
        "on all of them, and only then `ray.get` the results.";
  } else if (driver) {
    finding.fix =
        "if the driver hands out this work, send it to every worker of the group before waiting "
        "for "
        "any answer.";
  }
  if (!driver) {
    if (loop == WorkerLoop::ray)
      finding.evidence.emplace_back("Ray's driver, which gives out the tasks, was not seen.");
    return;
  }
  finding.evidence.push_back(
      fmt::format("Rank {} has no task, while other ranks are in one. Their driver, process {} on "
                  "{}, is at {}.",
                  worker.rank, driver->process->pid, driver->neighbour->host(),
                  place_of(driver->thread->python)));
  put_lines_first(finding, *driver, worker.rank);
}

}  // namespace ddpdiag
