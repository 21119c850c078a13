#include "tool/collect/thread_activity.h"

#include <algorithm>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/pytorch.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/sleep_point.h"
#include "tool/collect/python/telling_locals.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_places = 4096;
constexpr std::size_t max_lines = 16;

bool is_in_transfer(const Thread& thread) { return is_transfer(operation_on_stack(thread.python)); }

// In a call of the user's that is the same in both, a loop's counter has another value.
bool counts_on(const Stack& before, const Stack& now) {
  const auto same_call = [](const Frame& one, const Frame& other) {
    return one.function == other.function && one.file == other.file;
  };
  auto earlier = before.items().rbegin();
  for (auto frame = now.items().rbegin(); frame != now.items().rend(); ++frame, ++earlier) {
    if (earlier == before.items().rend() || !same_call(*frame, *earlier)) break;
    // Any other may count the tries of a loop that polls for ever.
    for (const auto& [name, value] : frame->locals) {
      const auto old = earlier->locals.find(name);
      if (is_user_frame(*frame) && is_usual_counter(name) &&
          (old == earlier->locals.end() || old->second != value))
        return true;
    }
  }
  return false;
}

ThreadCounters counters_of(int pid, const Thread& thread, bool process_saves) {
  const WriteTotals totals = parse_write_totals(read_task_file(pid, thread.tid, "io"));
  return {totals.written, is_in_transfer(thread) ? times_slept(pid, thread.tid) : 0, totals.dirtied,
          process_saves};
}

bool is_waiting_on(const Thread& thread, Resource resource) {
  return !thread.wait && thread.system_call && thread.system_call->resource == resource;
}

// It writes, or may be waiting for the thread or the children that do.
bool takes_part_in_save(const Thread& thread, const ThreadCounters& before,
                        const ThreadCounters& now) {
  return now.process_saves &&
         (now.bytes_written > before.bytes_written || now.bytes_dirtied > before.bytes_dirtied ||
          is_waiting_on(thread, Resource::private_lock) || is_waiting_on(thread, Resource::child));
}

}  // namespace

bool ThreadActivity::has_got_on(const Thread& thread, const Look& last, const Look& look) const {
  // A rare line of a polling loop is new too, but the look after it finds an old one.
  const bool left_old_places =
      last.is_at_new_place && (look.is_at_new_place || same_place(last.python, look.python));
  const bool moved_in_pytorch = look.python != last.python && (is_at_pytorch_work(look.python) ||
                                                               is_at_pytorch_work(last.python));
  const bool waits_anew_for_gpu = thread.wait && thread.wait->kind == WaitKind::device &&
                                  gpu_wait_began_ && gpu_wait_began_ != thread.wait->since;
  // A stage of a pipeline is found in recv() at every look. If it slept anew, it is the next one.
  const bool slept_anew = thread.system_call &&
                          thread.system_call->resource == Resource::private_lock &&
                          look.counters.times_slept > last.counters.times_slept;
  const bool uploads =
      is_waiting_on(thread, Resource::socket) &&
      is_bulk(look.counters.bytes_written - last.counters.bytes_written, look.time - last.time);
  return left_old_places || moved_in_pytorch || waits_anew_for_gpu || slept_anew ||
         counts_on(last.python, look.python) || uploads;
}

Activity ThreadActivity::add_look(const Thread& thread, const ThreadCounters& counters,
                                  Seconds now) {
  if (places_.size() == max_places) places_.clear();
  const bool is_new = places_.insert(std::hash<std::string>{}(place_key(thread.python))).second;
  const Look look{thread.python, counters, now, is_new && last_};
  if (!last_) {
    first_look_ = now;
  } else if (has_got_on(thread, *last_, look)) {
    got_on_at_ = now;
    lines_.clear();
  }
  if (last_ && takes_part_in_save(thread, last_->counters, counters)) saved_at_ = now;
  last_ = look;
  if (thread.wait && thread.wait->kind == WaitKind::device) gpu_wait_began_ = thread.wait->since;
  if (const Stack own = user_frames(thread.python); !own.empty() && lines_.size() < max_lines) {
    const Frame line{own.front().file, own.front().line, own.front().function};
    if (std::ranges::count(lines_, line) == 0) lines_.push_back(line);
  }
  const auto since = [&](std::optional<Seconds> time) {
    return time ? std::optional{now - *time} : std::nullopt;
  };
  return {now - first_look_, since(got_on_at_), lines_, since(saved_at_)};
}

void ProcessActivity::add_look(Process& process, Seconds now) {
  std::map<int, Seconds> last_calls;
  for (const CallStart& start : process.trace.starts) last_calls[start.thread] = start.time;
  std::map<int, ThreadActivity> living;
  Seconds unchanged = now;
  writes_.add_look(process.pid, now);
  for (Thread& thread : process.threads) {
    if (thread.python.empty() && thread.tid != process.pid) continue;
    ThreadActivity& activity = living[thread.tid] = std::move(threads_[thread.tid]);
    if (activity.began_before(last_calls[thread.tid])) activity = {};
    const Activity& seen = thread.activity.emplace() =
        activity.add_look(thread, counters_of(process.pid, thread, writes_.is_saving()), now);
    makes_transfers_ |= is_in_transfer(thread);
    if (thread.tid == process.pid || seen.idle)
      unchanged = std::min(unchanged, seen.idle.value_or(seen.watched));
  }
  threads_ = std::move(living);
  if (process.trace.source == TraceSource::shim || !process.python_stacks_read) return;
  // The Flight Recorder knows of earlier times, but on Gloo of no send or receive.
  if (!process.idle || makes_transfers_)
    process.idle = std::min(unchanged, process.idle.value_or(unchanged));
}

}  // namespace ddpdiag
