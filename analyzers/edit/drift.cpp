#include "analyzers/edit/drift.h"

#include <algorithm>
#include <set>

#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

using Counts = std::map<PlaceId, std::int64_t>;

// Of the collectives before `before`: those from `from` on, or with the shim's counts all.
Counts count_places(Routines& routines, const GroupEndpoint& end, std::uint64_t from,
                    std::uint64_t before) {
  const Communicator& communicator = *end.communicator;
  const Trace& trace = end.member->trace();
  Counts counts;
  for (const SiteCount& count : communicator.site_counts)
    counts[routines.place_of(trace.site(count.site), count.kind)] += std::int64_t(count.count);
  const bool has_totals = !counts.empty();
  for (const Call& call : communicator.collectives) {
    std::int64_t& count = counts[routines.place_of(trace.site(call.site), call.op.kind)];
    if (has_totals && call.seq >= before) --count;
    if (!has_totals && call.seq >= from && call.seq < before) ++count;
  }
  return counts;
}

// Walks back through the pairs of calls that two ends made, to where they were last in step.
class Rewind {
 public:
  Rewind(Routines& routines, const RankClass& one, const RankClass& other,
         const GroupEndpoint& theirs)
      : routines_{routines}, ours_{*one.end}, theirs_{theirs}, sources_{sources_of(one, other)} {
    std::uint64_t from = 1;
    for (const GroupEndpoint* end : {&ours_, &theirs_}) {
      const auto& calls = end->communicator->collectives;
      if (!calls.empty()) from = std::max(from, calls.front().seq);
    }
    own_ = count_places(routines, ours_, from, one.call->seq);
    other_ = count_places(routines, theirs_, from, one.call->seq);
    for (const auto& [place, count] : own_) surplus[place] += count;
    for (const auto& [place, count] : other_) surplus[place] -= count;
    left_ = surplus;
    std::uint64_t seq = one.call->seq - 1;
    while (seq >= from && undo(seq)) --seq;
    is_whole = seq == 0 || is_level();
  }

  // The earliest pair that it passed and that did not belong together.
  std::uint64_t first_seq = 0;
  std::pair<PlaceId, PlaceId> first_places;
  bool is_whole = false;
  bool is_join = false;
  Counts surplus;

 private:
  [[nodiscard]] bool is_shared(PlaceId place) const {
    return own_.contains(place) && other_.contains(place);
  }

  // Two lines may pair up by design:
  //
  //   if rank == source: dist.broadcast(weights, source)
  //   else:              dist.broadcast(buffer, source)
  bool belong_together(PlaceId one, PlaceId other, const Stack& site, const Stack& their_site) {
    if (one == other || site.empty() || their_site.empty()) return true;
    if (!is_shared(one) && !is_shared(other)) return true;
    const auto [entry, is_new] = siblings_.try_emplace({one, other});
    if (is_new) entry->second = compare_sites(sources_, site, their_site).sibling_branches;
    return entry->second;
  }

  // False once the ranks are in step. Calls from one place also pair up when they are not, so that
  // takes equal counts, and two places at which they met.
  bool undo(std::uint64_t seq) {
    const Call* call = ours_.collective(seq);
    const Call* their_call = theirs_.collective(seq);
    if (call == nullptr || their_call == nullptr) return false;
    const Stack& site = ours_.member->trace().site(call->site);
    const Stack& their_site = theirs_.member->trace().site(their_call->site);
    const PlaceId one = routines_.place_of(site, call->op.kind);
    const PlaceId other = routines_.place_of(their_site, their_call->op.kind);
    --left_[one];
    ++left_[other];
    if (belong_together(one, other, site, their_site)) {
      met_.insert(one);
    } else {
      met_.clear();
      first_seq = seq;
      if (std::exchange(first_places, {one, other}) != std::pair{one, other})
        is_join = is_join_shadow(site) || is_join_shadow(their_site);
    }
    return met_.size() < 2 || !is_level();
  }

  [[nodiscard]] bool is_level() const {
    return std::ranges::none_of(
        left_, [&](const auto& entry) { return entry.second != 0 && is_shared(entry.first); });
  }

  Routines& routines_;
  const GroupEndpoint& ours_;
  const GroupEndpoint& theirs_;
  Sources sources_;
  Counts own_;
  Counts other_;
  Counts left_;  // The surplus before the pair that it has come to.
  std::set<PlaceId> met_;
  std::map<std::pair<PlaceId, PlaceId>, bool> siblings_;
};

}  // namespace

std::optional<Drift> find_drift(Routines& routines, const RankClass& one, const RankClass& other) {
  if (one.call == nullptr || one.is_in_transfer() || one.call->seq == 0) return std::nullopt;
  const GroupEndpoint* theirs = one.group->end_of(other.member->rank);
  // A rank that has yet to make earlier calls is only late.
  if (theirs == nullptr || theirs->communicator->collective_count + 1 < one.call->seq)
    return std::nullopt;
  Rewind rewind{routines, one, other, *theirs};
  const PlaceId place = routines.place_of(one);
  const bool is_involved = rewind.first_seq != 0 && (place == rewind.first_places.first ||
                                                     place == rewind.first_places.second);
  const bool is_behind = rewind.surplus[place] < 0 && !one.trace().site(one.call->site).empty();
  // Under join(), a rank that has finished stands in for the others' calls on purpose.
  if (rewind.is_join || !(is_involved || is_behind)) return std::nullopt;
  return Drift{one.group, rewind.first_seq, rewind.is_whole, std::move(rewind.surplus)};
}

}  // namespace ddpdiag
