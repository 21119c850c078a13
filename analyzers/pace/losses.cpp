#include "analyzers/pace/losses.h"

#include <algorithm>
#include <array>
#include <map>

#include "analyzers/pace/hidden_waits.h"
#include "analyzers/pace/lateness.h"
#include "analyzers/pace/trimming.h"

namespace ddpdiag {
namespace {

constexpr double nearly_all = 0.9;

// A checkpoint or a compilation is not "again and again": a rank's few pieces that are far longer
// than all its others are cut to the longest of those.
Work without_pauses(Work work) {
  for (SharedList<float>& pieces : work) {
    std::array<float, fewest_late_stretches> longest{};
    std::partial_sort_copy(pieces.begin(), pieces.end(), longest.begin(), longest.end(),
                           std::greater{});
    if (longest.front() <= 2 * longest.back()) continue;
    for (float& piece : pieces.edit()) {
      if (piece > 2 * longest.back()) piece = longest.back();
    }
  }
  return work;
}

class LossFinder {
 public:
  explicit LossFinder(const Replay& replay)
      : replay_{replay},
        schedule_{replay.schedule()},
        observed_{state_of(schedule_.has_calls
                               ? without_hidden_waits(replay, without_pauses(schedule_.work))
                               : schedule_.work)},
        suspects_{find_suspects(schedule_, observed_.work)} {
    // A slow rank would hide which cuts help its pipeline.
    cuts_ = best_cuts(replay, mended(observed_.work, suspects_.ranks), suspects_);
    spare_the_usual_roles();
  }

  [[nodiscard]] Losses find() const {
    Losses losses{find_delays(), std::nullopt, observed_.time};
    if (schedule_.has_calls) losses.uneven = find_uneven();
    return losses;
  }

 private:
  struct State {
    Work work;
    Seconds time = 0;
  };
  struct Mending {
    Delay delay;
    State after;
  };

  [[nodiscard]] State state_of(Work work) const {
    const Seconds time = replay_.time_with(work);
    return {std::move(work), time};
  }

  [[nodiscard]] double share_between(const State& before, const State& after) const {
    return std::min((before.time - after.time) / observed_.time, 0.99);
  }

  [[nodiscard]] Work mended(Work work, std::span<const Suspect> suspects) const {
    std::map<std::size_t, SharedList<float>> usual;  // By role.
    for (const Suspect& suspect : suspects) {
      if (!suspect.lane) continue;
      const auto [pieces, is_new] = usual.try_emplace(suspect.role);
      if (is_new) pieces->second = suspects_.usual_work[suspect.role];
      work[*suspect.lane] = pieces->second;
    }
    for (const Suspect& suspect : suspects) {
      if (!suspect.lane) apply_cuts(work, schedule_.roles[suspect.role], cuts_[suspect.role]);
    }
    return work;
  }

  // Roles differ by design. Where the heavy ones are most of the job, it is the rest that is light,
  // and that is a loss only in a pipeline that would gain by spreading its work.
  void spare_the_usual_roles() {
    if (suspects_.roles.empty()) return;
    std::size_t heavy = 0;
    for (const Suspect& suspect : suspects_.roles)
      heavy += schedule_.roles[suspect.role].lanes.size();
    if (schedule_.roles[suspects_.roles.front().role].stage != no_stage) {
      const State before = state_of(mended(observed_.work, suspects_.ranks));
      rebalancing_share_ =
          share_between(before, state_of(rebalanced(schedule_, before.work, suspects_)));
    }
    if (2 * heavy > schedule_.lanes.size() && rebalancing_share_.value_or(0) < least_lost_share)
      suspects_.roles.clear();
  }

  // `kept` stay mended: `before` has their savings already.
  [[nodiscard]] Mending fewest_of(std::span<const Suspect> suspects, const State& before,
                                  const std::vector<Suspect>& kept = {}) const {
    // A rank that is only a little late is no culprit, even if it is the next to hold the job up.
    while (!suspects.empty() && suspects.back().excess_work() < least_lost_share * observed_.time)
      suspects = suspects.first(suspects.size() - 1);
    if (suspects.empty()) return {{}, before};
    const auto with_first = [&](std::size_t count) {
      std::vector<Suspect> chosen = kept;
      chosen.insert(chosen.end(), suspects.begin(), suspects.begin() + std::ptrdiff_t(count));
      return state_of(mended(observed_.work, chosen));
    };
    std::size_t enough = suspects.size();
    State after = with_first(enough);
    const double whole = share_between(before, after);
    for (std::size_t too_few = 0; whole >= least_lost_share && too_few + 1 < enough;) {
      const std::size_t count = (too_few + enough) / 2;
      State tried = with_first(count);
      if (share_between(before, tried) < std::max(nearly_all * whole, least_lost_share)) {
        too_few = count;
      } else {
        enough = count;
        after = std::move(tried);
      }
    }
    Delay delay{{suspects.begin(), suspects.begin() + std::ptrdiff_t(enough)},
                share_between(before, after),
                !kept.empty()};
    if (!suspects.front().lane) delay.rebalancing_share = rebalancing_share_;
    return {std::move(delay), std::move(after)};
  }

  [[nodiscard]] std::vector<Delay> find_delays() const {
    const auto counts = [](const Mending& one) { return one.delay.lost_share >= least_lost_share; };
    const Mending ranks = fewest_of(suspects_.ranks, observed_);
    const Mending roles = fewest_of(suspects_.roles, observed_);
    const bool ranks_first = ranks.delay.lost_share >= roles.delay.lost_share;
    if (const Mending& first = ranks_first ? ranks : roles; counts(first)) {
      const Mending second = fewest_of(ranks_first ? suspects_.roles : suspects_.ranks, first.after,
                                       first.delay.suspects);
      return counts(second) ? std::vector{first.delay, second.delay} : std::vector{first.delay};
    }
    if (suspects_.ranks.empty() || suspects_.roles.empty()) return {};
    // Each hides the other, so that only mending both saves anything.
    const Mending both = fewest_of(all_suspects(), observed_);
    return counts(both) ? std::vector{both.delay} : std::vector<Delay>{};
  }

  [[nodiscard]] std::vector<Suspect> all_suspects() const {
    std::vector<Suspect> all;
    std::merge(suspects_.ranks.begin(), suspects_.ranks.end(), suspects_.roles.begin(),
               suspects_.roles.end(), std::back_inserter(all),
               [](const Suspect& one, const Suspect& other) {
                 return one.excess_work() > other.excess_work();
               });
    return all;
  }

  [[nodiscard]] std::optional<UnevenWork> find_uneven() const {
    const std::vector<Suspect> suspects = all_suspects();
    const State before = suspects.empty() ? observed_ : state_of(mended(observed_.work, suspects));
    const double share =
        share_between(before, state_of(evened_out(before.work, suspects_.working_lanes)));
    return uneven_work_in(schedule_, before.work, suspects_.working_lanes, share, observed_.time);
  }

  const Replay& replay_;
  const Schedule& schedule_;
  State observed_;
  Suspects suspects_;
  std::vector<std::vector<float>> cuts_;  // By role.
  std::optional<double> rebalancing_share_;
};

}  // namespace

Losses find_losses(const Replay& replay) { return LossFinder{replay}.find(); }

std::vector<std::size_t> lanes_of(const Schedule& schedule, const Suspect& suspect) {
  return suspect.lane ? std::vector{*suspect.lane} : schedule.roles[suspect.role].lanes;
}

}  // namespace ddpdiag
