// What a line tells of the course of its run, and which lines are worth reading at all.
#pragma once

#include <optional>
#include <string_view>

namespace ddpdiag {

struct Signs {
  bool progress = false;   // Training or serving gets on.
  bool start = false;      // A launcher or a framework starts a run.
  bool finish = false;     // A launcher or a framework says that the run has finished.
  bool says_done = false;  // The program or its script says so, maybe whatever happened.
  bool size = false;       // It may state the world size.
  bool process = false;    // It has the label of a rank or a worker.
  bool error = false;
  bool warning = false;
  bool source = false;  // It is code, which may quote any message.
};

Signs signs_in(std::string_view line);

// As a launcher or a framework states it. A program's own `world_size=` may count anything.
std::optional<int> stated_world_size(std::string_view line);

// What a reader needs to see of the lines that come next.
enum class Attention : unsigned char {
  markers,   // Those with which some reader begins.
  progress,  // Those of progress too.
  all,
};

// For `markers` and `progress`: where the first such line has its mark, or npos. It may find more
// lines than needed.
std::size_t find_wanted(std::string_view text, Attention attention);

}  // namespace ddpdiag
