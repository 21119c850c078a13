// Random programs whose ranks have helper threads, pools, child processes, timeouts and event
// loops, and a model that runs them. Some finish and some hang: only running them tells which.
#pragma once

#include "tests/analyzers/property/runtime.h"

namespace ddpdiag::testing {

class ThreadedRuntime {
 public:
  explicit ThreadedRuntime(Random& random);

  // Moves one thread. Pauses and timeouts end only when nothing else can happen, so every
  // look-alike of a deadlock that the program has is passed through. False when nothing can move.
  bool step();

  [[nodiscard]] bool has_finished() const;
  [[nodiscard]] JobBuilder snapshot() const;

  // What a thread looks like while it is away, before it goes on by itself.
  enum class Absence : std::uint8_t {
    computing,
    in_library,
    in_event_loop,
    on_condition,
    for_child,
    for_process_pool,
    allocating,
    native,
  };

 private:
  struct Action {
    enum class Kind : std::uint8_t { start_call, wait, timed_wait, pause, spawn, join };
    Kind kind = Kind::pause;
    int subject = 0;  // A group, an Absence or a thread.
  };

  struct ModelThread {
    std::vector<Action> actions;
    bool is_started = false;
    bool is_pooled = false;
    std::size_t next = 0;

    [[nodiscard]] bool is_done() const { return next == actions.size(); }
  };

  struct MadeCall {
    int group = 0;
    int seq = 0;
    int thread = 0;
  };

  struct ModelRank {
    std::vector<ModelThread> threads;  // The main one first.
    std::vector<MadeCall> calls;
    bool has_services = false;
  };

  void write_program(ModelRank& rank, std::vector<int> groups);
  [[nodiscard]] int count_of(Rank rank, int group) const;
  [[nodiscard]] bool is_complete(const MadeCall& call) const;
  // Its unfinished calls in the group, or in all with -1, by Call::order.
  [[nodiscard]] std::vector<std::uint64_t> awaited_by(Rank rank, int thread, int group) const;
  [[nodiscard]] bool can_go_on(Rank rank, int thread, bool after_a_while) const;
  [[nodiscard]] Thread picture(const Process& process, Rank rank, int thread) const;

  Random& random_;
  bool on_gpu_;
  std::vector<ModelRank> ranks_;
};

}  // namespace ddpdiag::testing
