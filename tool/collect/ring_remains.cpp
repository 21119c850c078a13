#include "tool/collect/ring_remains.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "tool/collect/proc/invocation.h"
#include "tool/collect/ring/ring_damage.h"
#include "tool/collect/ring/ring_image.h"
#include "tool/collect/ring/ring_trace.h"
#include "tool/collect/ring_merge.h"

namespace ddpdiag {
namespace {

bool is_in_a_wait(const Process& process) {
  const auto is_unfinished = [](const Communicator& group) {
    return !group.collectives.empty() && group.collectives.back().state == CallState::pending;
  };
  return std::ranges::any_of(process.trace.communicators, is_unfinished) ||
         std::ranges::any_of(process.threads,
                             [](const Thread& thread) { return thread.wait.has_value(); });
}

// A ring has no mark of when its process was last alive, so no wait has a length, and any is a
// stall.
void show_as_last_recorded(Snapshot& snapshot, const std::vector<Process*>& processes) {
  const bool any_waits =
      std::ranges::any_of(processes, [](const Process* one) { return is_in_a_wait(*one); });
  for (Process* process : processes) {
    process->state = RunState::unknown;
    process->ending.reset();
    process->idle = any_waits ? std::optional{0.0} : std::nullopt;
    for (Thread& thread : process->threads) thread.state = RunState::unknown;
  }
  snapshot.stall_after = 0;
  snapshot.gaps.emplace_back(
      "Only rings were read. They show no stacks, and not how long a wait had lasted: a job that "
      "was moving at that moment has waits too.");
}

}  // namespace

bool was_killed_from_outside(const Snapshot& snapshot, const Process& process) {
  const Ending ending = process.ending.value_or(Ending{});
  const auto tells_of_oom = [](const std::string& line) {
    return line.find("Killed process") != line.npos;
  };
  return process.state == RunState::gone && !ending.exit_code &&
         ending.signal.value_or(SIGKILL) == SIGKILL && !process.sent_signal &&
         process.oom_kills == 0 && std::ranges::none_of(snapshot.kernel_log, tells_of_oom);
}

void rewind_to_before_kill(Snapshot& snapshot, const std::vector<const Process*>& job) {
  std::vector<Process*> ranks;
  for (const Process* rank : job) {
    if (!was_killed_from_outside(snapshot, *rank) || rank->trace.source != TraceSource::shim)
      return;
    ranks.push_back(&snapshot.processes[rank - snapshot.processes.data()]);
  }
  if (std::ranges::none_of(ranks, [](const Process* rank) { return is_in_a_wait(*rank); })) return;
  snapshot.gaps.emplace_back(
      "All ranks have since been killed from outside the job. This is how they stood.");
  show_as_last_recorded(snapshot, ranks);
}

void CopiedRings::add(const std::string& name, std::string_view bytes) {
  Descriptor copy{memfd_create("ring", MFD_CLOEXEC)};
  if (!copy || !write_all(copy.get(), bytes)) throw errno_error("cannot hold it in memory");
  const RingFile file{name, std::move(copy)};
  RingImage image;
  try {
    count_later_calls(file.descriptor());
    image = file.image();
    if (const auto damage = find_lasting_damage(file.descriptor()))
      throw Error{std::string{*damage}};
  } catch (const Error& error) {
    losses_.push_back(gap_of_damaged_ring(name, error.what()));
    throw Error{fmt::format("it is cut short or damaged: {}", error.what())};
  }
  RecordedProcess ring = read_ring(image);
  // Until the snapshot has a time: this host's clock means nothing to the ring.
  ring.process.idle = -seconds_of(image.header.progress_at);
  const std::string folder = name.substr(0, name.rfind('/') + 1);
  by_host_[folder + variable(ring.process.environment, "GROUP_RANK")].push_back(std::move(ring));
}

std::vector<Snapshot> CopiedRings::take() {
  std::vector<Snapshot> snapshots;
  for (auto& [host, rings] : by_host_) {
    std::ranges::sort(rings, {}, [](const RecordedProcess& ring) {
      return std::pair{ring.process.started_at, ring.process.pid};
    });
    drop_replaced(rings);
    Snapshot& snapshot = snapshots.emplace_back();
    for (RecordedProcess& ring : rings) {
      if (ring.replaced && ring.process.trace.communicators.empty()) continue;
      snapshot.taken_at = std::max({snapshot.taken_at, -ring.process.idle.value_or(0),
                                    ring.process.ending.value_or(Ending{}).time});
      Process& process = snapshot.processes.emplace_back(
          Process{.pid = ring.process.pid, .state = RunState::gone});
      merge_ring(process, std::move(ring.process));
    }
    std::vector<Process*> never_ended;
    for (Process& process : snapshot.processes) {
      if (process.idle) *process.idle += snapshot.taken_at;
      if (!process.ending) never_ended.push_back(&process);
    }
    if (!never_ended.empty()) show_as_last_recorded(snapshot, never_ended);
  }
  if (!snapshots.empty() && !losses_.empty())
    snapshots.push_back({.damaged = true, .gaps = losses_});
  return snapshots;
}

}  // namespace ddpdiag
