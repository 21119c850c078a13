// Random correct programs, and a model of the runtime that runs them and records as the shim does.
#pragma once

#include <random>

#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {

using Random = std::mt19937_64;

// From `low` to `high`. The standard distributions differ between libraries.
inline int pick(Random& random, int low, int high) {
  return low + static_cast<int>(random() % (high - low + 1));
}

struct Instruction {
  int group = 0;
  Operation op;
  int line = 0;
};

struct Program {
  std::vector<std::vector<Rank>> groups;  // The first is the world.
  std::vector<std::vector<Instruction>> by_rank;
};

// Every rank follows one global order of calls, so the program cannot deadlock.
Program random_program(Random& random, int world_size);

class Runtime {
 public:
  // On a GPU a rank runs ahead of its calls, and sees them finish late or never.
  Runtime(Program program, bool on_gpu, Random& random);

  // The rank never gets to its instruction at `position`.
  void halt(Rank rank, std::size_t position) { ranks_[rank].limit = position; }

  // Gives each rank a chance to move. False when none can.
  bool step();

  // Ranks at the end of their programs have exited, or with `linger` are still computing.
  [[nodiscard]] JobBuilder snapshot(bool linger) const;

  [[nodiscard]] bool has_finished() const;

 private:
  struct RankState {
    std::size_t issued = 0;
    std::size_t finished = 0;
    std::size_t observed = 0;
    std::size_t limit = SIZE_MAX;
  };

  [[nodiscard]] const Instruction* head_of(Rank rank) const;
  [[nodiscard]] bool is_blocked(Rank rank) const;
  [[nodiscard]] bool can_issue(Rank rank) const;
  bool finish_head(Rank rank);
  void record(JobBuilder& job, Rank rank, bool linger) const;

  Program program_;
  bool on_gpu_;
  Random& random_;
  std::vector<RankState> ranks_;
};

}  // namespace ddpdiag::testing
