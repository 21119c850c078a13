// Takes the samples of one rank, and follows it into its DataLoader's workers.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "analyzers/model/profile.h"
#include "tool/collect/ring/ring_image.h"
#include "tool/collect/sampling/stack_sampler.h"

namespace ddpdiag {

struct SampledRank {
  int pid = 0;
  std::uint64_t start_ticks = 0;
  int tid = 0;       // Of its program, unless its ring names that.
  std::string ring;  // Empty without the shim.
};

struct ProbeResult {
  Stack stack;
  SampleState state = SampleState::running;
  std::optional<Seconds> starved;  // All that its thread has waited for a core. Only now and then.
  WorkerState worker = WorkerState::unseen;
};

class RankProbe {
 public:
  RankProbe(SampledRank rank, SymbolFinder& finder);

  [[nodiscard]] bool is_gone() const { return is_gone_; }
  // Nothing for a process that has made no call yet, or is gone.
  std::optional<ProbeResult> look(Seconds now);

 private:
  using Workers = std::map<int, std::unique_ptr<StackSampler>>;

  void list_workers(Seconds now, Seconds interval);
  Workers::value_type& next_worker(int& last);
  Stack read_worker(Workers::value_type& worker);
  void follow_into_worker(ProbeResult& probed);
  WorkerState look_at_a_worker();

  SampledRank rank_;
  SymbolFinder& finder_;
  std::optional<RingFile> ring_;
  std::optional<StackSampler> stacks_;
  Workers workers_;  // All its descendants, by pid.
  std::set<int> unread_workers_;
  int last_followed_ = 0;
  int last_looked_at_ = 0;
  unsigned looks_ = 0;
  bool has_loader_ = false;
  Seconds workers_listed_at_ = 0;
  Seconds checked_at_ = 0;
  bool is_gone_ = false;
};

}  // namespace ddpdiag
