// Tells from repeated looks whether a process's threads get on with work that makes no call.
//
// A polling loop and a long computation both use CPU time, and both are seen at changing lines. But
// a polling loop has few lines, counts no steps, runs no model, launches nothing and saves nothing.
#pragma once

#include <map>
#include <set>

#include "analyzers/model/snapshot.h"
#include "tool/collect/file_writes.h"

namespace ddpdiag {

// What /proc counts of a thread.
struct ThreadCounters {
  std::uint64_t bytes_written = 0;
  std::uint64_t times_slept = 0;
  std::uint64_t bytes_dirtied = 0;
  bool process_saves = false;  // Since the last look.
};

class ThreadActivity {
 public:
  // Adds a look, and returns all that the looks since the thread's last call have shown.
  Activity add_look(const Thread& thread, const ThreadCounters& counters, Seconds now);

  [[nodiscard]] bool began_before(Seconds time) const { return last_ && first_look_ < time; }

 private:
  struct Look {
    Stack python;
    ThreadCounters counters;
    Seconds time = 0;
    bool is_at_new_place = false;
  };

  [[nodiscard]] bool has_got_on(const Thread& thread, const Look& last, const Look& look) const;

  std::optional<Look> last_;
  Seconds first_look_ = 0;
  std::optional<Seconds> got_on_at_;
  std::optional<Seconds> saved_at_;
  std::optional<Seconds> gpu_wait_began_;
  std::set<std::size_t> places_;
  Stack lines_;
};

class ProcessActivity {
 public:
  // Sets each thread's `activity`, and the `idle` of a process whose calls are not all recorded.
  void add_look(Process& process, Seconds now);

 private:
  std::map<int, ThreadActivity> threads_;
  FileWrites writes_;
  bool makes_transfers_ = false;
};

}  // namespace ddpdiag
