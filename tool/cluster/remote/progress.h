// How many hosts have answered, on stderr: one line that is rewritten on a terminal, and a line
// every few seconds in a log.
#pragma once

#include "analyzers/model/trace.h"
#include "tool/cluster/remote/host_list.h"

namespace ddpdiag {

class Progress {
 public:
  explicit Progress(std::size_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  void show(std::size_t done, const Hosts& awaited);

 private:
  std::size_t total_;
  bool on_terminal_;
  Seconds next_at_ = 0;
};

}  // namespace ddpdiag
