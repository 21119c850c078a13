// How long each rank has waited for its peers, and how many steps it has made, as time went by.
//
// Ranks that communicate go at one pace, so what one spends more on its work, all others spend
// more on waiting, however many groups or stages lie between them. Each history is on its own
// host's clock, from a moment that the ranks passed together.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// What the waits were taken from.
enum class Basis : std::uint8_t {
  host_waits,  // The shim's sums. Every wait for a GPU counts as one for the peers.
  gpu_waits,   // The same, but a wait for a GPU that had no NCCL call to finish counts as work.
  samples,
  call_times,  // A dump's.
  gpu_times,   // A dump's, timed by the GPUs.
};

struct PacePoint {
  Seconds time = 0;  // Since `origin`.
  Seconds waited = 0;
  double steps = 0;
};

struct WaitHistory {
  const Member* member = nullptr;
  Basis basis = Basis::host_waits;
  Seconds origin = 0;
  bool has_steps = false;
  double time_scale = 1;          // Its own seconds in one of `points`: below 1 if it ran ahead.
  std::vector<PacePoint> points;  // At least two, by time.

  [[nodiscard]] Seconds span() const { return points.back().time; }
  // Between points it is interpolated.
  [[nodiscard]] PacePoint at(Seconds time) const;
  [[nodiscard]] double wait_share() const { return (points.back().waited - at(0).waited) / span(); }
  [[nodiscard]] std::optional<Seconds> step_time() const;
  // Those that were taken meanwhile, and the share of that time in which it lacked a core.
  [[nodiscard]] std::span<const StackSample> samples() const;
  [[nodiscard]] double starved_share() const;
  // The share of that time in which its DataLoader's workers were fetching. 0 if it has none.
  [[nodiscard]] double workers_busy_share() const;
};

using TiedRanks = std::vector<const WaitHistory*>;

// Finds a member among some ranks.
class RankIndex {
 public:
  RankIndex(const Job& job, const TiedRanks& ranks);
  // Nothing for null, and for a member that is not one of them.
  [[nodiscard]] std::optional<std::size_t> of(const Member* member) const;

 private:
  const Member* members_;
  std::vector<std::optional<std::size_t>> indices_;
};

// A group that has had fewer calls ties no ranks together.
inline constexpr std::size_t least_recurring_calls = 10;
// Timed waits are trusted while sampled stacks show no more than this share of other ones.
inline constexpr double most_untimed_share = 0.15;

// Start-up and the last checkpoint are no training time.
std::span<const PaceMark> while_stepping(std::span<const PaceMark> marks);
Basis basis_of_marks(const Job& job);
Seconds waited_until(const PaceMark& mark, Basis basis);

// Of the ranks that have one on the job's best basis, in order.
std::vector<WaitHistory> wait_histories(const Job& job);

// The sets of two or more that go at one pace, since calls that recur tie them together.
std::vector<TiedRanks> tied_ranks(const Job& job, const std::vector<WaitHistory>& histories);

}  // namespace ddpdiag
