#include "analyzers/pace/hidden_waits.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analyzers/pace/lateness.h"

namespace ddpdiag {
namespace {

// The median difference between neighbours.
float unsteadiness(const std::vector<float>& values) {
  std::vector<float> steps;
  for (std::size_t at = 1; at < values.size(); ++at)
    steps.push_back(std::abs(values[at] - values[at - 1]));
  const auto middle = steps.begin() + std::ssize(steps) / 2;
  std::nth_element(steps.begin(), middle, steps.end());
  return *middle;
}

// For each piece: when the role's last lane begins it.
std::vector<float> last_beginnings(const Role& role, const Work& work,
                                   const std::vector<std::vector<float>>& ends) {
  std::vector<float> last(role.pieces.size());
  for (const std::size_t lane : role.lanes) {
    for (std::size_t piece = 0; piece < last.size(); ++piece)
      last[piece] = std::max(last[piece], ends[lane][piece] - work[lane][piece]);
  }
  return last;
}

// The pieces at one place of the step that began well before the last lane's, and ended after that.
struct EarlyPieces {
  std::vector<std::pair<std::size_t, std::size_t>> places;  // Lanes, and their pieces.
  std::vector<float> lengths;
  std::vector<float> rests;  // What was left of each after the last lane had come.

  [[nodiscard]] bool are_waits() const {
    constexpr float far_steadier = 3;
    return places.size() > 2 * fewest_late_stretches &&
           far_steadier * unsteadiness(rests) < unsteadiness(lengths);
  }
};

std::vector<EarlyPieces> early_pieces_of(const Schedule& schedule, const Role& role,
                                         const Work& work,
                                         const std::vector<std::vector<float>>& ends) {
  const std::size_t rounds = schedule.rounds.size();
  const std::size_t period = role.pieces.size() % rounds == 0 ? role.pieces.size() / rounds : 1;
  const Seconds least_wait = least_lost_share / 4 * schedule.rounds.front();
  const std::vector<float> last = last_beginnings(role, work, ends);
  std::vector<EarlyPieces> by_place(period);
  for (const std::size_t lane : role.lanes) {
    const std::span<const float> lengths = work[lane];
    for (std::size_t piece = 0; piece < last.size(); ++piece) {
      const float rest = ends[lane][piece] - last[piece];
      if (rest < 0 || lengths[piece] - rest < least_wait) continue;
      EarlyPieces& early = by_place[piece % period];
      early.places.emplace_back(lane, piece);
      early.lengths.push_back(lengths[piece]);
      early.rests.push_back(rest);
    }
  }
  return by_place;
}

}  // namespace

Work without_hidden_waits(const Replay& replay, Work work) {
  const std::vector<std::vector<float>> ends = replay.ends_of_pieces(work);
  for (const Role& role : replay.schedule().roles) {
    for (const EarlyPieces& early : early_pieces_of(replay.schedule(), role, work, ends)) {
      if (!early.are_waits()) continue;
      for (std::size_t at = 0; at < early.places.size(); ++at)
        work[early.places[at].first].edit()[early.places[at].second] = early.rests[at];
    }
  }
  return work;
}

}  // namespace ddpdiag
