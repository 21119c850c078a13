// A rank's samples in bounded space: the older they are, the fewer are kept.
#pragma once

#include "tool/collect/sampling/rank_probe.h"

namespace ddpdiag {

class SampleLog {
 public:
  // Every rank keeps the same rounds, so that their samples can be compared.
  void add(std::uint64_t round, Seconds time, ProbeResult probed);
  [[nodiscard]] Profile profile(std::size_t most_samples) const;

 private:
  struct Entry {
    std::uint64_t round = 0;
    Seconds time = 0;
    Stack stack;
    SampleState state = SampleState::running;
    Seconds starved = 0;
    WorkerState worker = WorkerState::unseen;
  };

  std::vector<Entry> entries_;
  std::optional<Seconds> last_total_;
  Seconds starved_ = 0;
};

}  // namespace ddpdiag
