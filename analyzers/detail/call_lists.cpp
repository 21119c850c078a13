#include "analyzers/detail/call_lists.h"

#include <algorithm>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/job/alignment.h"
#include "analyzers/libraries/call_site.h"

namespace ddpdiag {
namespace {

// The calls that a rank's trace still holds, over all of its groups and in order.
class CallHistory {
 public:
  CallHistory(const Job& job, Rank rank) : member_{*job.member(rank)} {
    for (const Group& group : job.groups) {
      const GroupEndpoint* end = group.end_of(rank);
      if (end == nullptr) continue;
      const Communicator& communicator = *end->communicator;
      std::uint64_t transfers = 0;
      for (const Channel& channel : communicator.channels) transfers += channel.count;
      count_ += std::max(communicator.collective_count, communicator.collectives.size()) +
                std::max(transfers, communicator.transfers.size());
      for (const auto* list : {&communicator.collectives, &communicator.transfers}) {
        for (const Call& call : *list) calls.push_back({&group, end, &call});
      }
    }
    std::ranges::stable_sort(calls, {}, [](const PlacedCall& one) { return one.call->order; });
  }

  [[nodiscard]] Rank rank() const { return member_.rank; }

  // Those from `first` on. If they are more than `most`, the middle is left out.
  void list(RankDetail& detail, std::size_t first, std::size_t most) const {
    const std::size_t surplus = calls.size() - std::min(calls.size(), first + most);
    const std::size_t gap = first + most - most / 4;
    detail.call_count = count_;
    for (std::size_t at = first; at + surplus < calls.size(); ++at) {
      detail.calls.push_back(detail_of(calls[at < gap ? at : at + surplus]));
      if (at == gap) detail.calls.back().left_out = surplus;
    }
  }

  std::vector<PlacedCall> calls;

 private:
  [[nodiscard]] CallDetail detail_of(const PlacedCall& placed) const {
    const auto& [group, end, call] = placed;
    const Stack& site = member_.trace().site(call->site);
    CallDetail detail{*call, group->label(),       group->size, group->rank_at(call->op.peer),
                      site,  locate(member_, site)};
    // The clocks of a dump and of its reading have nothing in common.
    const Seconds began = member_.trace().start_of(*call).time;
    if (began > 0 && !member_.is_imported() && began <= member_.snapshot->taken_at)
      detail.age = member_.snapshot->taken_at - began;
    return detail;
  }

  const Member& member_;
  std::uint64_t count_ = 0;
};

enum class Meeting : std::uint8_t { unknown, met, differs, not_made };

Meeting meeting_with(const PlacedCall& placed, Rank other) {
  const auto& [group, end, call] = placed;
  if (is_transfer(call->op.kind)) {
    const Partner partner = partner_of(*group, *end, *call);
    if (partner.rank != other || !partner.was_made) return Meeting::unknown;
    if (!*partner.was_made) return Meeting::not_made;
    const bool differs = partner.call != nullptr && transfer_mismatch(*group, *call, *partner.call);
    return differs ? Meeting::differs : Meeting::met;
  }
  const GroupEndpoint* their_end = group->end_of(other);
  if (their_end == nullptr || !their_end->member->has_history() || !end->member->has_history())
    return Meeting::unknown;
  if (const Call* theirs = their_end->collective(call->seq))
    return agree(call->op, theirs->op) ? Meeting::met : Meeting::differs;
  return their_end->communicator->collective_count < call->seq ? Meeting::not_made
                                                               : Meeting::unknown;
}

// How many of a rank's calls were in step with the other's.
struct Cut {
  std::size_t at = 0;
  bool is_parting = false;
};

// The finding's own reading, which also sees wrong pairs of calls that have equal arguments.
std::optional<Cut> cut_by_edit(const CallHistory& history, Rank other, const Edit& edit) {
  const bool is_maker = edit.maker.ranks.contains(history.rank());
  const RankClass& side = is_maker ? edit.maker : edit.lacker;
  if (!side.ranks.contains(history.rank()) ||
      !(is_maker ? edit.lacker : edit.maker).ranks.contains(other))
    return std::nullopt;
  if (side.call == nullptr) return Cut{history.calls.size(), true};
  const GroupEndpoint* end = side.group->end_of(history.rank());
  const Call* call = end == side.end                           ? side.call
                     : end == nullptr || side.is_in_transfer() ? nullptr
                                                               : end->collective(side.call->seq);
  const auto found = std::ranges::find(history.calls, call, &PlacedCall::call);
  if (found == history.calls.end()) return std::nullopt;
  return Cut{static_cast<std::size_t>(found - history.calls.begin()), true};
}

// A rank that is ahead has not parted from the other while the job moves, nor while it is only
// queueing calls behind one that both wait in.
Cut cut_by_meetings(const CallHistory& history, Rank other, const JobFacts& facts) {
  const WaitEdge* edge = facts.graph.edge_of(history.rank());
  std::optional<std::size_t> after_meeting;
  std::size_t held_at = history.calls.size();
  bool is_queueing = false;
  for (std::size_t at = 0; at < history.calls.size(); ++at) {
    const Meeting meeting = meeting_with(history.calls[at], other);
    const bool is_held = edge != nullptr && edge->call == history.calls[at].call;
    const bool is_missed =
        meeting == Meeting::not_made || (is_held && edge->awaited.contains(other));
    if (meeting == Meeting::differs || (is_missed && facts.is_in_trouble() && !is_queueing))
      return {at, true};
    if (is_held) held_at = at;
    if (meeting == Meeting::met) after_meeting = at + 1;
    is_queueing |= is_held && meeting == Meeting::met;
  }
  return {after_meeting.value_or(held_at)};
}

// Ranks that share no busy group, as in a mesh, still make their n-th calls at the same lines.
// A cut that is a parting stays, and only the calls before it count.
void cut_after_last_twins(const CallHistory& ours, Cut& our_cut, const CallHistory& theirs,
                          Cut& their_cut) {
  const auto site_of = [](const PlacedCall& one) -> const Stack& {
    return one.end->member->trace().site(one.call->site);
  };
  for (std::size_t at = our_cut.is_parting ? our_cut.at : ours.calls.size(); at-- > 0;) {
    const PlacedCall& own = ours.calls[at];
    if (meeting_with(own, theirs.rank()) == Meeting::met) return;
    const auto twin = std::ranges::find_if(theirs.calls, [&](const PlacedCall& other) {
      return other.call->seq == own.call->seq && other.call->op.kind == own.call->op.kind &&
             same_place(site_of(other), site_of(own));
    });
    if (twin == theirs.calls.end()) continue;
    if (!our_cut.is_parting) our_cut.at = at + 1;
    their_cut.at = twin - theirs.calls.begin() + 1;
    return;
  }
}

}  // namespace

void list_latest_calls(RankDetail& detail, const Job& job, std::size_t most) {
  const CallHistory history{job, detail.rank.rank};
  history.list(detail, history.calls.size() - std::min(history.calls.size(), most), most);
}

bool list_calls_side_by_side(RankDetail& one, RankDetail& other, const JobFacts& facts,
                             std::size_t most) {
  const CallHistory ours{facts.job, one.rank.rank};
  const CallHistory theirs{facts.job, other.rank.rank};
  std::optional<Cut> our_cut = cut_by_edit(ours, theirs.rank(), facts.edit);
  std::optional<Cut> their_cut = cut_by_edit(theirs, ours.rank(), facts.edit);
  if (!our_cut || !their_cut) {
    our_cut = cut_by_meetings(ours, theirs.rank(), facts);
    their_cut = cut_by_meetings(theirs, ours.rank(), facts);
  }
  if (!their_cut->is_parting) {
    cut_after_last_twins(ours, *our_cut, theirs, *their_cut);
  } else if (!our_cut->is_parting) {
    cut_after_last_twins(theirs, *their_cut, ours, *our_cut);
  }
  const std::size_t after =
      std::max(ours.calls.size() - our_cut->at, theirs.calls.size() - their_cut->at);
  const std::size_t before = std::max(most / 4, most - std::min(most, after));
  const auto list = [&](RankDetail& detail, const CallHistory& history, std::size_t cut) {
    detail.in_step = std::min(cut, before);
    history.list(detail, cut - detail.in_step, most);
  };
  list(one, ours, our_cut->at);
  list(other, theirs, their_cut->at);
  return our_cut->is_parting || their_cut->is_parting;
}

}  // namespace ddpdiag
