#include "analyzers/pace/trimming.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

namespace ddpdiag {
namespace {

// Writes the most that may be cut from each of a round's pieces. All are cut in that proportion.
using Trim = std::function<void(std::span<const float> work, std::span<const Role::Piece> pieces,
                                std::span<float> cuts)>;

Seconds sum_of_pieces(std::span<const float> pieces) {
  return std::accumulate(pieces.begin(), pieces.end(), 0.0);
}

Trim trim_all() {
  return [](auto work, auto, auto cuts) { std::ranges::copy(work, cuts.begin()); };
}

Trim trim_heading(Heading heading) {
  return [=](auto work, auto pieces, auto cuts) {
    for (std::size_t at = 0; at < work.size(); ++at)
      cuts[at] = pieces[at].heading == heading ? work[at] : 0;
  };
}

// The same amount from each piece that stands out: those above the widest gap between lengths.
Trim trim_longest() {
  return [](auto work, auto, auto cuts) {
    std::vector<float> lengths(work.begin(), work.end());
    lengths.push_back(0);
    std::ranges::sort(lengths);
    std::pair<float, float> widest;  // The gap, and the length above it.
    for (std::size_t at = 1; at < lengths.size(); ++at)
      widest = std::max(widest, {lengths[at] - lengths[at - 1], lengths[at]});
    for (std::size_t at = 0; at < work.size(); ++at)
      cuts[at] = work[at] >= widest.second ? widest.second : 0;
  };
}

std::vector<float> cuts_of(const Schedule& schedule, const Suspect& suspect,
                           std::span<const float> work, const Trim& trim) {
  // A round in which it was faster than the others makes up for some of the rest.
  Seconds gross = 0;
  for (const Seconds excess : suspect.excess) gross += std::max(0.0, excess);
  const double net_share = gross > 0 ? suspect.excess_work() / gross : 0;
  std::vector<float> cuts(work.size());
  for (std::size_t round = 0; round < suspect.excess.size(); ++round) {
    const Seconds excess = net_share * suspect.excess[round];
    if (!(suspect.excess[round] > 0 && excess > 0)) continue;
    const std::size_t first = schedule.first_piece(round, work.size());
    const std::size_t count = schedule.first_piece(round + 1, work.size()) - first;
    const auto own = std::span{cuts}.subspan(first, count);
    trim(work.subspan(first, count),
         std::span{schedule.roles[suspect.role].pieces}.subspan(first, count), own);
    if (sum_of_pieces(own) < excess) std::ranges::copy(work.subspan(first, count), own.begin());
    const auto share = static_cast<float>(excess / std::max(sum_of_pieces(own), excess));
    for (float& cut : own) cut *= share;
  }
  return cuts;
}

// Some lengths of the pieces, and of two in one: the ends of a pipeline run a forward and a
// backward with no transfer between them.
std::vector<float> lengths_in(std::span<const float> pieces) {
  constexpr std::size_t most = 128;
  const std::span<const float> some = pieces.last(std::min(pieces.size(), most));
  std::vector<float> lengths{0};
  for (const float& one : some) {
    lengths.push_back(one);
    for (const float other : some.first(&one - some.data())) lengths.push_back(one + other);
  }
  std::ranges::sort(lengths);
  return lengths;
}

// How far the pieces are from the nearest of the lengths, as a share of their sum.
double unlikeness(std::span<const float> pieces, const std::vector<float>& lengths) {
  Seconds sum = 0;
  for (const float piece : pieces) {
    const auto above = std::ranges::lower_bound(lengths, piece);
    sum += std::min(above == lengths.end() ? INFINITY : *above - piece,
                    above == lengths.begin() ? INFINITY : piece - above[-1]);
  }
  return sum / std::max(sum_of_pieces(pieces), 1e-9);
}

struct Trial {
  std::vector<std::vector<float>> cuts;
  Work work;
  double unlikeness = 0;
};

Trial try_trim(const Schedule& schedule, Work work, const Suspects& suspects, const Trim& trim) {
  Trial trial{std::vector<std::vector<float>>(schedule.roles.size())};
  for (const Suspect& suspect : suspects.roles) {
    const Role& role = schedule.roles[suspect.role];
    trial.cuts[suspect.role] = cuts_of(schedule, suspect, suspects.usual_work[suspect.role], trim);
    apply_cuts(work, role, trial.cuts[suspect.role]);
    const SharedList<float>& own = work[role.lanes.front()];
    const SharedList<float>& peers = work[suspect.peers.front()];
    trial.unlikeness += (unlikeness(own, lengths_in(peers)) + unlikeness(peers, lengths_in(own))) /
                        static_cast<double>(suspects.roles.size());
  }
  trial.work = std::move(work);
  return trial;
}

}  // namespace

void apply_cuts(Work& work, const Role& role, const std::vector<float>& cuts) {
  for (const std::size_t lane : role.lanes) {
    std::vector<float>& pieces = work[lane].edit();
    for (std::size_t piece = 0; piece < cuts.size(); ++piece)
      pieces[piece] = std::max(0.0F, pieces[piece] - cuts[piece]);
  }
}

std::vector<std::vector<float>> best_cuts(const Replay& replay, const Work& work,
                                          const Suspects& suspects) {
  constexpr double as_alike = 0.01;
  if (suspects.roles.empty()) return {};
  std::vector<Trial> trials;
  for (const Trim& trim : {trim_all(), trim_longest(), trim_heading(Heading::send_up),
                           trim_heading(Heading::send_down), trim_heading(Heading::recv_up),
                           trim_heading(Heading::recv_down)})
    trials.push_back(try_trim(replay.schedule(), work, suspects, trim));
  const double least = std::ranges::min_element(trials, {}, &Trial::unlikeness)->unlikeness;
  const Trial* best = &trials.front();
  Seconds shortest = INFINITY;
  for (const Trial& trial : trials) {
    const bool is_repeat = &trial != &*std::ranges::find(trials, trial.cuts, &Trial::cuts);
    if (is_repeat || trial.unlikeness > least + as_alike) continue;
    if (const Seconds time = replay.time_with(trial.work); time < shortest) {
      shortest = time;
      best = &trial;
    }
  }
  return best->cuts;
}

Work rebalanced(const Schedule& schedule, Work work, const Suspects& suspects) {
  std::vector<Seconds> totals;
  totals.reserve(suspects.usual_work.size());
  for (const std::vector<float>& pieces : suspects.usual_work)
    totals.push_back(sum_of_pieces(pieces));
  Seconds mean = 0;
  for (const Lane& lane : schedule.lanes) mean += totals[lane.role];
  mean /= static_cast<double>(work.size());
  for (std::size_t lane = 0; lane < work.size(); ++lane) {
    const Seconds own = totals[schedule.lanes[lane].role];
    const auto scale = static_cast<float>(own > 0 ? mean / own : 1);
    for (float& piece : work[lane].edit()) piece *= scale;
  }
  return work;
}

}  // namespace ddpdiag
