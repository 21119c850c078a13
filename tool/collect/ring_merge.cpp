#include "tool/collect/ring_merge.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

namespace ddpdiag {
namespace {

// A process that called exit() can still be killed while it cleans up, which its zombie shows.
Ending joined(Ending recorded, const Ending& seen) {
  if (!recorded.signal) recorded.signal = seen.signal;
  if (!recorded.exit_code) recorded.exit_code = seen.exit_code;
  return recorded;
}

void merge_threads(Process& seen, std::vector<Thread>& recorded) {
  for (Thread& thread : recorded) {
    const auto live = std::find_if(seen.threads.begin(), seen.threads.end(),
                                   [&](const Thread& other) { return other.tid == thread.tid; });
    if (live != seen.threads.end()) {
      live->wait = std::move(thread.wait);
      live->communicates = thread.communicates;
    } else if (seen.state == RunState::gone) {
      thread.state = RunState::gone;
      const auto place = thread.tid == seen.pid ? seen.threads.begin() : seen.threads.end();
      seen.threads.insert(place, std::move(thread));
    }
  }
}

}  // namespace

void translate_ids(RecordedProcess& recorded, const OuterIds& ids) {
  if (ids.empty()) return;
  const auto translate = [&](int& id) {
    const auto found = ids.find({recorded.pid_namespace, id});
    if (found != ids.end()) id = found->second;
  };
  Process& process = recorded.process;
  translate(process.pid);
  translate(process.parent_pid);
  if (process.sent_signal) translate(process.sent_signal->sender_pid);
  for (Thread& thread : process.threads) translate(thread.tid);
  for (Fork& fork : process.trace.forks) translate(fork.child_pid);
  for (CallStart& start : process.trace.starts) translate(start.thread);
}

void drop_replaced(std::vector<RecordedProcess>& rings) {
  std::stable_partition(rings.begin(), rings.end(),
                        [](const RecordedProcess& ring) { return !ring.replaced; });
  std::set<std::tuple<std::uint64_t, int, std::uint64_t>> seen;
  std::vector<RecordedProcess> kept;
  for (RecordedProcess& ring : rings) {
    if (!seen.emplace(ring.pid_namespace, ring.process.pid, ring.start_ticks).second) continue;
    if (ring.replaced) {
      ring.process.forked = false;
      ring.process.threads.clear();
      if (ring.process.trace.communicators.empty()) {
        ring.process.trace = {};
        ring.process.idle.reset();
        ring.native_sites.clear();
      }
    }
    kept.push_back(std::move(ring));
  }
  rings = std::move(kept);
}

void merge_ring(Process& seen, Process recorded) {
  const bool gone = seen.state == RunState::gone;
  if (recorded.parent_pid > 0) {
    if (!gone) seen.orphan = seen.parent_pid != recorded.parent_pid;
    seen.parent_pid = recorded.parent_pid;
  }
  if (recorded.started_at > 0) seen.started_at = recorded.started_at;
  if (std::exchange(seen.hides_handlers, false)) seen.handled_signals = recorded.handled_signals;
  if (gone) seen.forked = recorded.forked;
  if (seen.command.empty()) seen.command = std::move(recorded.command);
  if (seen.directory.empty()) seen.directory = std::move(recorded.directory);
  if (seen.python_version.empty()) seen.python_version = std::move(recorded.python_version);
  if (seen.torch_version.empty()) seen.torch_version = std::move(recorded.torch_version);
  for (auto& [name, value] : recorded.environment) seen.environment[name] = std::move(value);

  if (recorded.ending) seen.ending = joined(*recorded.ending, seen.ending.value_or(Ending{}));
  seen.sent_signal = recorded.sent_signal;
  seen.printed = std::move(recorded.printed);
  seen.trace = std::move(recorded.trace);
  seen.idle = recorded.idle;
  seen.gaps.insert(seen.gaps.end(), recorded.gaps.begin(), recorded.gaps.end());
  merge_threads(seen, recorded.threads);
}

}  // namespace ddpdiag
