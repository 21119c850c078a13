#include "analyzers/pace/suspects.h"

#include <algorithm>
#include <numeric>

#include "analyzers/pace/lateness.h"

namespace ddpdiag {
namespace {

Seconds total_of(std::span<const Seconds> rounds) {
  return std::accumulate(rounds.begin(), rounds.end(), 0.0);
}

// Sorts rivals, which are lanes or roles, into late ones and their peers.
class Contest {
 public:
  // For each rival, its work in each round.
  Contest(const Schedule& schedule, std::vector<std::vector<Seconds>> work)
      : schedule_{schedule}, work_{std::move(work)}, order_(work_.size()) {
    for (const std::vector<Seconds>& rounds : work_) totals_.push_back(total_of(rounds));
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](std::size_t rival) { return totals_[rival]; });
    leave_out_idle();
    const std::vector<Seconds> fastest = mean_of(std::span{order_}.first(count_fast()));
    for (const std::size_t rival : order_)
      (!peers.empty() && is_late(rival, fastest) ? late : peers).push_back(rival);
    usual_ = mean_of(peers);
  }

  std::vector<std::size_t> late;
  std::vector<std::size_t> peers;  // The fastest first. Never empty.

  [[nodiscard]] Suspect suspect(std::size_t rival) const {
    Suspect suspect{.own_work = totals_[rival], .peers_work = total_of(usual_)};
    for (std::size_t round = 0; round < usual_.size(); ++round)
      suspect.excess.push_back(work_[rival][round] - usual_[round]);
    return suspect;
  }

 private:
  // A few ranks with next to no work have another task, such as logging, and are nobody's peers.
  void leave_out_idle() {
    constexpr double least_share = 1 / 8.0;
    const Seconds most_have = totals_[order_[(order_.size() - 1) / 2]];
    std::erase_if(order_, [&](std::size_t one) { return totals_[one] < least_share * most_have; });
  }

  // The faster half, or those below a clear gap within it: most ranks may be slow.
  [[nodiscard]] std::size_t count_fast() const {
    const std::size_t half = (order_.size() + 1) / 2;
    for (std::size_t count = 1; count < half; ++count) {
      const Seconds gap = totals_[order_[count]] - totals_[order_[count - 1]];
      if (gap >= least_lost_share * schedule_.observed &&
          is_late(order_[count], mean_of(std::span{order_}.first(count))))
        return count;
    }
    return half;
  }

  [[nodiscard]] std::vector<Seconds> mean_of(std::span<const std::size_t> rivals) const {
    std::vector<Seconds> mean(schedule_.rounds.size());
    for (const std::size_t rival : rivals) {
      for (std::size_t round = 0; round < mean.size(); ++round)
        mean[round] += work_[rival][round] / static_cast<double>(rivals.size());
    }
    return mean;
  }

  [[nodiscard]] bool is_late(std::size_t rival, const std::vector<Seconds>& others) const {
    // A round lasts as long as the longer work in it, and some time in which all wait.
    const std::vector<Seconds>& own = work_[rival];
    Seconds waiting = schedule_.observed;
    for (std::size_t round = 0; round < own.size(); ++round)
      waiting -= std::max(own[round], others[round]);
    const double waiting_share = std::max(waiting / schedule_.observed, 0.01);
    std::vector<Stretch> stretches;
    stretches.reserve(own.size());
    for (std::size_t round = 0; round < own.size(); ++round) {
      const Seconds length =
          std::max(own[round], others[round]) + waiting_share * schedule_.rounds[round];
      stretches.push_back({0, length, own[round] - others[round]});
    }
    return is_beyond_chance(stretches, order_.size());
  }

  const Schedule& schedule_;
  std::vector<std::vector<Seconds>> work_;
  std::vector<Seconds> totals_;
  std::vector<std::size_t> order_;  // The one with the least work first.
  std::vector<Seconds> usual_;
};

// Those around the middle, which comes first.
std::vector<std::size_t> a_few_of(std::span<const std::size_t> peers) {
  constexpr std::size_t most = 16;
  std::vector<std::size_t> few(peers.begin(), peers.end());
  std::rotate(few.begin(), few.begin() + (std::ssize(few) - 1) / 2, few.end());
  few.resize(std::min(few.size(), most));
  return few;
}

// Returns the role's lanes that are no suspects.
std::vector<std::size_t> add_slow_lanes(Suspects& suspects, const Schedule& schedule,
                                        const Work& work, std::size_t role) {
  const std::vector<std::size_t>& lanes = schedule.roles[role].lanes;
  std::vector<std::vector<Seconds>> rounds;
  rounds.reserve(lanes.size());
  for (const std::size_t lane : lanes) rounds.push_back(work_by_round(schedule, work[lane]));
  const Contest contest{schedule, std::move(rounds)};
  std::vector<std::size_t> peers;
  peers.reserve(contest.peers.size());
  for (const std::size_t rival : contest.peers) peers.push_back(lanes[rival]);
  const std::vector<std::size_t> few = a_few_of(peers);
  suspects.working_lanes.push_back(peers);
  for (const std::size_t rival : contest.late) {
    Suspect& suspect = suspects.ranks.emplace_back(contest.suspect(rival));
    suspect.role = role;
    suspect.lane = lanes[rival];
    suspect.peers = few;
    suspects.working_lanes.back().push_back(lanes[rival]);
  }
  return peers;
}

}  // namespace

std::vector<float> mean_work(const Work& work, std::span<const std::size_t> lanes) {
  std::vector<float> mean(work[lanes.front()].size());
  const float share = 1 / static_cast<float>(lanes.size());
  for (const std::size_t lane : lanes) {
    const float* pieces = work[lane].data();
    for (std::size_t piece = 0; piece < mean.size(); ++piece) mean[piece] += share * pieces[piece];
  }
  return mean;
}

std::vector<Seconds> work_by_round(const Schedule& schedule, std::span<const float> pieces) {
  std::vector<Seconds> rounds(schedule.rounds.size());
  for (std::size_t round = 0, piece = 0; round < rounds.size(); ++round) {
    for (const std::size_t end = schedule.first_piece(round + 1, pieces.size()); piece < end;
         ++piece)
      rounds[round] += pieces[piece];
  }
  return rounds;
}

Suspects find_suspects(const Schedule& schedule, const Work& work) {
  Suspects suspects;
  std::vector<std::size_t> usual_lanes;
  std::vector<std::vector<Seconds>> rounds;
  for (std::size_t role = 0; role < schedule.roles.size(); ++role) {
    const std::vector<std::size_t> peers = add_slow_lanes(suspects, schedule, work, role);
    usual_lanes.push_back(peers[(peers.size() - 1) / 2]);
    rounds.push_back(
        work_by_round(schedule, suspects.usual_work.emplace_back(mean_work(work, peers))));
  }
  const Contest contest{schedule, std::move(rounds)};
  std::vector<std::size_t> peers = a_few_of(contest.peers);
  for (std::size_t& peer : peers) peer = usual_lanes[peer];
  for (const std::size_t role : contest.late) {
    Suspect& suspect = suspects.roles.emplace_back(contest.suspect(role));
    suspect.role = role;
    suspect.peers = peers;
  }
  for (std::vector<Suspect>* list : {&suspects.ranks, &suspects.roles}) {
    std::ranges::stable_sort(*list, std::greater{}, &Suspect::excess_work);
  }
  return suspects;
}

}  // namespace ddpdiag
