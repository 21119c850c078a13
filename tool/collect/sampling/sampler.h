// A thread that samples the Python stacks of this host's ranks, and never stops them.
#pragma once

#include <memory>
#include <thread>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

struct SamplingRate {
  Seconds interval = 0;  // The mean time between rounds, at the least.
  double cpu_share = 0;  // Of one core. Rounds that would cost more come more rarely.
};

// For as long as a job runs, for as long as somebody looks on, and for a few seconds.
inline constexpr SamplingRate lasting_rate{0.1, 0.003};
inline constexpr SamplingRate live_rate{0.03, 0.02};
inline constexpr SamplingRate brief_rate{0.02, 0.05};

class Sampler {
 public:
  explicit Sampler(SamplingRate rate);
  Sampler(const Sampler&) = delete;
  ~Sampler();

  // Every process that has or gets a ring there.
  void follow_rings(const std::string& folder);
  // If it is a rank that has no ring.
  void follow(const Process& process, std::uint64_t start_ticks);

  void add_profile(Process& process, std::uint64_t start_ticks) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace ddpdiag
