#include "analyzers/edit/departure.h"

#include <algorithm>
#include <set>

namespace ddpdiag {
namespace {

// The calls of one rank on its way to a call, without those that the other has no part in.
class Approach {
 public:
  Approach(const Job& job, const Move& goal, const Move& other) : goal_{goal} {
    const Trace& trace = goal.side.trace();
    for (const Group& group : job.groups) {
      if (const GroupEndpoint* end = group.end_of(goal.side.member->rank))
        ends_[end->communicator - trace.communicators.data()] = {&group, end};
    }
    for (const Step& step : other.routine->steps) theirs_.insert(step.place);
    for (std::size_t at = 0; at < goal.at; ++at) {
      const RankClass side = move_at(at).side;
      is_other_stage_ |= side.is_in_transfer() && side.edges(other.side);
    }
  }

  [[nodiscard]] Move move_at(std::size_t at) const {
    if (at >= goal_.at) return goal_;
    const Step& step = goal_.routine->steps[at];
    const auto found = ends_.find(step.communicator);
    RankClass side{goal_.side.ranks, goal_.side.member};
    if (found != ends_.end()) {
      std::tie(side.group, side.end) = found->second;
      side.call = step.call;
    }
    return {side, goal_.routine, at};
  }

  // From `at` on, the first call that the other rank would be expected to make too.
  [[nodiscard]] Move next(std::size_t at, const RankClass& other) const {
    for (; at < goal_.at; ++at) {
      Move move = move_at(at);
      if (move.side.call == nullptr || (move.side.is_in_transfer() && is_other_stage_)) continue;
      if (theirs_.contains(move.place()) || move.side.edges(other)) return move;
    }
    return goal_;
  }

 private:
  const Move& goal_;
  std::map<std::size_t, std::pair<const Group*, const GroupEndpoint*>> ends_;
  std::set<PlaceId> theirs_;
  bool is_other_stage_ = false;  // They send to each other, so their transfers differ by design.
};

using Start = std::pair<std::size_t, std::size_t>;

// Just after the last collective that the two made together.
std::optional<Start> last_meeting(const Approach& way, const Move& one, const Move& other) {
  for (std::size_t at = one.at; at-- > 0;) {
    const RankClass side = way.move_at(at).side;
    if (side.call == nullptr || side.is_in_transfer()) continue;
    const GroupEndpoint* end = side.group->end_of(other.side.member->rank);
    const Call* theirs = end != nullptr ? end->collective(side.call->seq) : nullptr;
    if (theirs != nullptr && other.routine->index_of(theirs) < other.at)
      return Start{at + 1, other.routine->index_of(theirs) + 1};
  }
  return one.routine->is_whole && other.routine->is_whole ? std::optional{Start{}} : std::nullopt;
}

// The other rank has made that call too, and its trace no longer holds it.
bool is_forgotten_by(const Move& move, const Move& other) {
  const RankClass& side = move.side;
  if (side.call == nullptr || side.is_in_transfer()) return false;
  const GroupEndpoint* end = side.group->end_of(other.side.member->rank);
  return end != nullptr && end->communicator->collective_count >= side.call->seq &&
         end->collective(side.call->seq) == nullptr;
}

std::optional<Departure> first_difference(const Job& job, const Move& one, const Move& other) {
  const Approach own{job, one, other};
  const Approach theirs{job, other, one};
  for (std::optional<Start> from = last_meeting(own, one, other); from;) {
    const Move ours = own.next(from->first, other.side);
    const Move their = theirs.next(from->second, one.side);
    if (is_forgotten_by(ours, other) || is_forgotten_by(their, one)) break;
    if (ours.place() != their.place()) return Departure{ours, their};
    if (ours.at == one.at || their.at == other.at) break;
    from = Start{ours.at + 1, their.at + 1};
  }
  return std::nullopt;
}

Move move_of(Routines& routines, const RankClass& side, const RankClass& other) {
  const Routine& routine =
      routines.of(*side.member, thread_role((side.call != nullptr ? side : other).site()));
  return {side, &routine, routine.index_of(side.call)};
}

Move move_at(const Move& now, const Group& group, std::uint64_t seq) {
  const GroupEndpoint* end = group.end_of(now.side.member->rank);
  const Call* call = end->collective(seq);
  return {{now.side.ranks, now.side.member, &group, end, call},
          now.routine,
          now.routine->index_of(call)};
}

void add_drifts(const Job& job, Routines& routines, const Move& one, const Move& other,
                std::vector<Departure>& departures) {
  std::optional<Drift> drift = find_drift(routines, one.side, other.side);
  if (!drift) return;
  const std::size_t known = departures.size();
  if (drift->first_seq == 0) {
    departures.push_back({one, other});
  } else {
    const Move ours = move_at(one, *drift->group, drift->first_seq);
    const Move theirs = move_at(other, *drift->group, drift->first_seq);
    if (const auto earlier = first_difference(job, ours, theirs)) departures.push_back(*earlier);
    departures.push_back({ours, theirs});
  }
  for (Departure& departure : std::span{departures}.subspan(known)) departure.drift = drift;
}

}  // namespace

const Stack& Move::previous_site() const {
  return side.trace().site(at > 0 ? routine->steps[at - 1].call->site : 0);
}

std::uint64_t Move::earlier(const Move& like) const { return routine->count(like.place(), at); }

PlaceId Move::due() const {
  const std::span<const Step> path = usual_path();
  return path.empty() ? 0 : path.front().place;
}

std::vector<Departure> find_departures(const Job& job, Routines& routines, const RankClass& one,
                                       const RankClass& other) {
  const Move ours = move_of(routines, one, other);
  const Move theirs = move_of(routines, other, one);
  const bool is_mutual =
      (one.edges(other) || one.call == nullptr) && (other.edges(one) || other.call == nullptr);
  std::vector<Departure> departures;
  const bool has_left = one.call == nullptr || other.call == nullptr;
  if (has_left || thread_role(one.site()) == thread_role(other.site())) {
    add_drifts(job, routines, ours, theirs, departures);
    if (departures.empty()) add_drifts(job, routines, theirs, ours, departures);
    if (const auto first = first_difference(job, ours, theirs)) departures.push_back(*first);
  }
  if (is_mutual || ours.place() == theirs.place()) departures.push_back({ours, theirs});
  return departures;
}

}  // namespace ddpdiag
