#include "analyzers/pace/hidden_waits.h"

#include <algorithm>
#include <cmath>
#include <map>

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

bool remove_waits_of(SharedList<float>& work, const std::vector<float>& ends,
                     const std::vector<float>& last_beginnings, Seconds least_wait) {
  constexpr float far_steadier = 3;
  std::vector<std::size_t> pieces;
  std::vector<float> lengths;
  std::vector<float> rests;  // What is left after the last lane has come.
  for (std::size_t piece = 0; piece < work.size(); ++piece) {
    const float rest = ends[piece] - last_beginnings[piece];
    if (rest < 0 || work[piece] - rest < least_wait) continue;
    pieces.push_back(piece);
    lengths.push_back(work[piece]);
    rests.push_back(rest);
  }
  if (pieces.size() <= fewest_late_stretches ||
      far_steadier * unsteadiness(rests) >= unsteadiness(lengths))
    return false;
  for (std::size_t at = 0; at < pieces.size(); ++at) work.edit()[pieces[at]] = rests[at];
  return true;
}

}  // namespace

bool remove_hidden_waits(Work& work, const Replay& replay, const Suspects& suspects) {
  if (suspects.ranks.empty()) return false;
  const Schedule& schedule = replay.schedule();
  const std::vector<std::vector<float>> ends = replay.ends_of_pieces(work);
  std::map<std::size_t, std::vector<float>> beginnings;  // By role.
  bool has_any = false;
  for (const Suspect& suspect : suspects.ranks) {
    const auto [last, is_new] = beginnings.try_emplace(suspect.role);
    if (is_new) last->second = last_beginnings(schedule.roles[suspect.role], work, ends);
    const std::size_t lane = suspect.lane.value_or(0);
    has_any |=
        remove_waits_of(work[lane], ends[lane], last->second,
                        suspect.excess_work() / static_cast<double>(2 * schedule.rounds.size()));
  }
  return has_any;
}

}  // namespace ddpdiag
