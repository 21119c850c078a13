#include "tool/run/ring_budget.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "analyzers/job/job.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

constexpr std::uint64_t ring_budget = 64 << 20;
// So that the number of rings, and the memory that a snapshot takes, is bounded too.
constexpr std::uint64_t least_ring_cost = ring_budget / 128;

std::uint64_t cost_of(const FinishedRing& ring) { return std::max(ring.bytes, least_ring_cost); }

std::uint64_t cost_of(std::span<const FinishedRing> rings) {
  return std::transform_reduce(rings.begin(), rings.end(), std::uint64_t{}, std::plus{},
                               [](const FinishedRing& ring) { return cost_of(ring); });
}

// Rings that go together: a job's with its launcher's, or one that belongs to no job.
struct RingLot {
  Seconds started_at = 0;
  const JobDiagnosis* job = nullptr;
  bool has_fault = false;
  bool is_needed = false;
  std::vector<FinishedRing> rings;
};

std::size_t recorded_ranks(const JobDiagnosis& job) {
  return std::ranges::count(job.ranks, TraceSource::shim,
                            [](const RankProcess& rank) { return rank.process->trace.source; });
}

std::vector<RingLot> lots_of_jobs(const Diagnosis& diagnosis) {
  std::vector<RingLot> lots;
  const auto add = [&](const JobDiagnosis& job) {
    if (job.ranks.empty()) return;
    const bool lives = std::ranges::any_of(
        job.ranks, [](const RankProcess& rank) { return rank.process->state != RunState::gone; });
    lots.push_back({job.ranks.front().process->started_at, &job,
                    job.verdict == Verdict::failed || !job.findings.empty(),
                    lives || &job == &diagnosis.job});
  };
  add(diagnosis.job);
  std::ranges::for_each(diagnosis.other_jobs, add);
  std::ranges::stable_sort(lots, {}, &RingLot::started_at);
  if (!lots.empty()) lots.back().is_needed = true;
  const auto first_fault = std::ranges::find_if(lots, &RingLot::has_fault);
  if (first_fault != lots.end()) first_fault->is_needed = true;
  return lots;
}

std::vector<RingLot> lots_of(std::span<const FinishedRing> rings, const Diagnosis& diagnosis) {
  std::vector<RingLot> lots = lots_of_jobs(diagnosis);
  std::map<std::pair<Seconds, int>, std::size_t> by_process;
  for (std::size_t index = 0; index < lots.size(); ++index) {
    for (const RankProcess& rank : lots[index].job->ranks) {
      by_process[{rank.process->started_at, rank.process->pid}] = index;
      if (const Process* launcher = find_process(*rank.snapshot, rank.process->parent_pid))
        by_process.try_emplace({launcher->started_at, launcher->pid}, index);
    }
  }
  for (const FinishedRing& ring : rings) {
    // A process of another PID namespace is known by its start alone.
    const auto found = by_process.lower_bound({ring.started_at, ring.pid});
    if (found != by_process.end() && found->first.first == ring.started_at &&
        (ring.pid == 0 || found->first.second == ring.pid)) {
      lots[found->second].rings.push_back(ring);
    } else {
      lots.push_back({.started_at = ring.started_at, .rings = {ring}});
    }
  }
  return lots;
}

}  // namespace

bool RingBudget::is_exceeded(std::span<const FinishedRing> rings) const {
  return cost_of(rings) > std::max(ring_budget, kept_ + ring_budget / 2);
}

std::vector<std::uint64_t> RingBudget::choose(std::span<const FinishedRing> rings,
                                              const Diagnosis& diagnosis) {
  std::vector<RingLot> lots = lots_of(rings, diagnosis);
  std::ranges::sort(lots, {}, [](const RingLot& lot) {
    return std::pair{lot.has_fault, lot.started_at};
  });
  std::vector<std::uint64_t> inodes;
  kept_ = cost_of(rings);
  for (const RingLot& lot : lots) {
    if (kept_ <= ring_budget / 2) break;
    // A rank that ended a moment ago may not be among the finished yet.
    if (lot.is_needed || (lot.job != nullptr && lot.rings.size() < recorded_ranks(*lot.job)))
      continue;
    kept_ -= cost_of(lot.rings);
    for (const FinishedRing& ring : lot.rings) inodes.push_back(ring.inode);
    dropped_jobs_ += lot.job != nullptr && !lot.rings.empty() ? 1 : 0;
    dropped_faults_ += lot.has_fault && !lot.rings.empty() ? 1 : 0;
  }
  return inodes;
}

std::string RingBudget::note() const {
  if (dropped_jobs_ == 0) return "";
  return fmt::format("To save space, the records of {} were dropped, {} with a fault.",
                     counted(dropped_jobs_, "earlier job"), dropped_faults_);
}

}  // namespace ddpdiag
