// The `stat` file of a process or a thread. Anyone may read it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

struct TaskStat {
  int id = 0;
  std::string name;
  RunState state = RunState::unknown;  // Of the main thread, for a process.
  int parent_pid = 0;
  int session = 0;
  bool forked = false;
  bool kernel_thread = false;
  Seconds cpu_time = 0;
  Seconds system_time = 0;  // The part of it in the kernel.
  int thread_count = 0;
  std::uint64_t start_ticks = 0;
  int wait_status = 0;  // Of a zombie; 0 if access is denied.

  // A main thread may end before the others do.
  [[nodiscard]] bool alive() const { return state != RunState::gone || thread_count > 1; }
};

std::optional<TaskStat> parse_task_stat(std::string_view text);
std::optional<TaskStat> read_process_stat(int pid);
std::optional<TaskStat> read_thread_stat(int pid, int tid);

// When it started, on the monotonic clock.
Seconds start_time(const TaskStat& stat);

}  // namespace ddpdiag
