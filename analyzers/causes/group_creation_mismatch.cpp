// new_group, or a DDP constructor, was not called alike on all ranks.
#include <algorithm>

#include "analyzers/explain/split_finding.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

constexpr const char* fix_for_groups =
    "call new_group on every rank, members or not, with the same ranks and in the same order: "
    "groups are matched by how many came before them. Or pass use_local_synchronization=True.";

bool is_split_meeting(const Communicator& communicator) {
  return communicator.name.find("/split") != std::string::npos;
}

// The groups that a rank has asked for, as in "1 [0], 2 [0, 1, 2]".
std::string groups_made(const Member& member) {
  constexpr std::size_t shown = 3;
  std::vector<std::string> made;
  for (const Communicator& communicator : member.trace().communicators) {
    if (communicator.is_world || is_split_meeting(communicator)) continue;
    made.push_back(fmt::format("group {} ({})", communicator.name,
                               RankSet{communicator.members.items()}.text()));
  }
  std::string text = made.size() > shown ? "..." : "";
  for (std::size_t index = made.size() - std::min(shown, made.size()); index < made.size();
       ++index) {
    text += (text.empty() ? "" : ", ") + made[index];
  }
  return text.empty() ? "no group but the default one" : text;
}

// Some rank counts this one among a group's members, and it has made no such group.
bool never_makes(const Situation& situation, const Need& need, Rank rank) {
  if (need.group == nullptr || need.group->is_world || need.group->end_of(rank) != nullptr)
    return false;
  const Member* member = situation.job.member(rank);
  if (member == nullptr || member->is_imported()) return false;
  if (situation.graph.cycle.contains(rank)) return true;
  const bool failed =
      std::ranges::find(situation.failures, member, &Failure::member) != situation.failures.end();
  return !failed && has_left(*member);
}

// The other ranks, which must call new_group too, if all are waiting with as many calls behind them
// as `side` has.
RankSet outsiders_like(const Situation& situation, const Group& group, const RankSet& side) {
  const auto creations = [&](Rank rank) {
    const Member* member = situation.job.member(rank);
    return member != nullptr ? member->process->group_creations : 0;
  };
  // With use_local_synchronization only members call it, and the name is a hash.
  if (!small_number(group.name) || creations(side.front()) == 0) return {};
  RankSet outsiders = situation.job.ranks().without(group.members);
  const bool are_alike = std::ranges::all_of(outsiders, [&](Rank rank) {
    return situation.graph.waiting.contains(rank) && creations(rank) == creations(side.front());
  });
  return are_alike ? std::move(outsiders) : RankSet{};
}

// Of the ranks that know the group and the members that do not, the fewer are to blame. In a tie,
// the side that differs from the ranks outside it.
void blame_a_side(Finding& finding, const Situation& situation, const Group& group,
                  const RankSet& without) {
  RankSet with;
  for (const End& end : group.ends) with.insert(end.rank());
  finding.culprits = with.size() < without.size() ? with : without;
  if (with.size() != without.size()) return;
  const RankSet callers = outsiders_like(situation, group, with);
  const RankSet others = outsiders_like(situation, group, without);
  if (callers.empty() == others.empty()) {
    finding.culprits.insert(with);
    return;
  }
  if (callers.empty()) finding.culprits = with;
  finding.evidence.push_back(fmt::format("Outside the group, {} called new_group as often as {}.",
                                         (callers.empty() ? others : callers).text(),
                                         (callers.empty() ? without : with).text()));
}

Explanation explain_groups(const Situation& situation) {
  for (const Need& need : situation.graph.needs) {
    RankSet without;
    for (const Rank rank : need.awaited) {
      if (never_makes(situation, need, rank)) without.insert(rank);
    }
    if (without.empty()) continue;

    Finding finding{Cause::group_creation_mismatch};
    blame_a_side(finding, situation, *need.group, without);
    const Member& other = *situation.job.member(without.front());
    finding.summary = fmt::format(
        "{} never made the {} that rank {} made at {}.", without.text(),
        is_split_meeting(*need.end->communicator) ? "new_group call" : need.group->title(),
        need.member->rank, place_of(need.member->trace().site(need.end->communicator->site)));
    const bool caller_first = finding.culprits.contains(need.member->rank);
    for (const Member* member :
         {caller_first ? need.member : &other, caller_first ? &other : need.member}) {
      finding.evidence.push_back(
          fmt::format("Rank {} made {}.", member->rank, groups_made(*member)));
      const auto& all = member->trace().communicators;
      for (auto made = all.rbegin(); made != all.rend() && made - all.rbegin() < 4; ++made) {
        if (!made->is_world) add_lines(finding, *member, member->trace().site(made->site), 1);
      }
    }
    add_waiters(finding, situation);
    finding.fix = fix_for_groups;
    return finding;
  }
  return std::nullopt;
}

// Its end of another group with that name. Names are used again only after a second
// init_process_group.
const Communicator* namesake(const Member* member, const Group& group) {
  if (member == nullptr || member->trace().source != TraceSource::shim) return nullptr;
  const auto& all = member->trace().communicators;
  const auto found = std::ranges::find_if(all, [&](const Communicator& one) {
    return one.name == group.name && one.backend == group.backend && !one.members.empty();
  });
  const bool started_once = std::ranges::all_of(all, [](const Communicator& one) {
    return !one.is_world || (one.ordinal == 0 && one.name == "0");
  });
  return started_once && found != all.end() ? &*found : nullptr;
}

// It left the job, or made a call of its own on the way to the same constructor, or is still
// training the model before this one.
bool other_side_is_at_fault(const Situation& situation, const Side& builder, const Side& other) {
  if (other.call == nullptr) return other.ranks.size() < builder.ranks.size();
  if (situation.reading.kind == Reading::Kind::extra_call) return situation.reading.side == &other;
  return situation.reading.in_training && earlier_calls(builder, other) > 0;
}

Explanation explain_constructor(const Situation& situation) {
  const Split& split = *situation.split;
  const bool odd_builds = phase_of(split.odd()) == Phase::constructor;
  const bool usual_builds = phase_of(split.usual()) == Phase::constructor;
  if (situation.drift || (!odd_builds && !usual_builds)) return std::nullopt;
  const Side& builder = odd_builds ? split.odd() : split.usual();
  const Side& other = split.other_than(builder);
  const bool both = odd_builds && usual_builds;
  if (!both && other_side_is_at_fault(situation, builder, other)) return std::nullopt;

  Finding finding =
      split_finding(Cause::group_creation_mismatch, situation, both ? nullptr : &builder);
  if (both) {
    finding.summary =
        fmt::format("{} and {} gave DDP different models at {}.", builder.ranks.text(),
                    other.ranks.text(), place_of(builder.site()));
    finding.fix =
        "build the same modules, with the same shapes and requires_grad, in the same order on "
        "every rank.";
  } else {
    finding.summary =
        fmt::format("{} built a DDP model at {}, and {} did not.", builder.ranks.text(),
                    place_of(builder.site()), other.ranks.text());
    finding.fix =
        "DDP's constructor is a collective: call it on every rank of its group, in the same order.";
  }
  return finding;
}

}  // namespace

Explanation group_with_other_members(const Situation& situation) {
  for (const Group& group : situation.job.groups) {
    if (group.is_world || group.ends.empty() || group.ends.size() >= group.members.size()) continue;
    const End& maker = group.ends.front();
    if (namesake(maker.member, group) == nullptr || maker.communicator->collective_count == 0)
      continue;
    RankSet without;
    for (const Rank rank : group.members) {
      if (group.end_of(rank) == nullptr && namesake(situation.job.member(rank), group) != nullptr)
        without.insert(rank);
    }
    if (without.empty()) continue;

    const Member& other = *situation.job.member(without.front());
    const Communicator& theirs = *namesake(&other, group);
    Finding finding{Cause::group_creation_mismatch};
    blame_a_side(finding, situation, group, without);
    finding.summary =
        fmt::format("rank {} made {} at {}, but rank {} made it of {}.", maker.rank(),
                    group.title(), place_of(maker.member->trace().site(maker.communicator->site)),
                    other.rank, RankSet{theirs.members.items()}.text());
    finding.evidence.push_back(
        fmt::format("Rank {} has made {} in it, in which {} took no part.", maker.rank(),
                    counted(maker.communicator->collective_count, "collective"), without.text()));
    add_lines(finding, other, other.trace().site(theirs.site));
    add_lines(finding, *maker.member, maker.member->trace().site(maker.communicator->site));
    finding.fix = fix_for_groups;
    return finding;
  }
  return std::nullopt;
}

Explanation group_creation_mismatch(const Situation& situation) {
  if (situation.split) {
    if (auto finding = explain_constructor(situation)) return finding;
    if (situation.split->seq != 0 && situation.split->odd().end != nullptr &&
        situation.split->usual().end != nullptr)
      return std::nullopt;
  }
  return explain_groups(situation);
}

}  // namespace ddpdiag
