// new_group, or a DDP constructor, was not called alike on all ranks.
#include <algorithm>
#include <map>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/model/sides.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

constexpr const char* fix_for_groups =
    "call new_group on every rank, members or not, with the same ranks and in the same order: "
    "groups are matched by how many came before them. Or pass use_local_synchronization=True.";

// A group is made, or missed, before the calls in which the ranks then wait.
Fact creation(const Finding& finding, Strength strength, const JobFacts& facts) {
  RankSet ranks = finding.culprits;
  ranks.insert(facts.graph.waiting);
  return {.finding = finding,
          .strength = strength,
          .when = before_waits(facts, ranks),
          .is_comparison = true};
}

bool is_split_meeting(const Communicator& communicator) {
  return communicator.name.find("/split") != std::string::npos;
}

// The groups that a rank has asked for, as in "1 [0], 2 [0, 1, 2]".
std::string groups_made(const Job& job, const Member& member) {
  constexpr std::size_t shown = 3;
  std::map<const Communicator*, std::string> in_order;
  for (const Group& group : job.groups) {
    const GroupEndpoint* end = group.end_of(member.rank);
    if (end != nullptr && !end->communicator->is_world && !is_split_meeting(*end->communicator))
      in_order[end->communicator] = fmt::format("group {} ({})", group.name, group.members.text());
  }
  std::vector<std::string> made;
  made.reserve(in_order.size());
  for (const auto& [end, title] : in_order) made.push_back(title);
  std::string text = made.size() > shown ? "..." : "";
  for (std::size_t index = made.size() - std::min(shown, made.size()); index < made.size();
       ++index) {
    text += (text.empty() ? "" : ", ") + made[index];
  }
  return text.empty() ? "no group but the default one" : text;
}

// Some rank counts this one among a group's members, and it has made no such group.
bool never_makes(const JobFacts& facts, const WaitEdge& edge, Rank rank) {
  const Group& group = *edge.group;
  if (group.end_of(rank) != nullptr || !group.members.contains(rank) ||
      group.unrecorded.contains(rank))
    return false;
  const Member* member = facts.job.member(rank);
  if (member == nullptr || member->is_imported()) return false;
  if (facts.graph.cycle.contains(rank)) return true;
  const bool failed =
      std::ranges::find(facts.failures, member, &Failure::member) != facts.failures.end();
  return !failed && has_left(*member);
}

// The other ranks, which must call new_group too, if all are waiting with as many calls behind them
// as `side` has.
RankSet outsiders_like(const JobFacts& facts, const Group& group, const RankSet& side) {
  const auto creations = [&](Rank rank) {
    const Member* member = facts.job.member(rank);
    return member != nullptr ? member->process->group_creations : 0;
  };
  // With use_local_synchronization only members call it, and the name is a hash.
  if (!small_number(group.name) || creations(side.front()) == 0) return {};
  RankSet outsiders = facts.job.ranks().without(group.members);
  const bool are_alike = std::ranges::all_of(outsiders, [&](Rank rank) {
    return facts.graph.waiting.contains(rank) && creations(rank) == creations(side.front());
  });
  return are_alike ? std::move(outsiders) : RankSet{};
}

// Of the ranks that know the group and the members that do not, the fewer are to blame. In a tie,
// the side that differs from the ranks outside it.
void blame_a_side(Finding& finding, const JobFacts& facts, const Group& group,
                  const RankSet& without) {
  RankSet with;
  for (const GroupEndpoint& end : group.ends) with.insert(end.rank());
  const Minority minority = minority_of(with, without);
  finding.culprits = minority.ranks;
  if (!minority.is_tie) return;
  const RankSet callers = outsiders_like(facts, group, with);
  const RankSet others = outsiders_like(facts, group, without);
  if (callers.empty() == others.empty()) return;
  finding.culprits = callers.empty() ? with : without;
  finding.evidence.push_back(fmt::format("Outside the group, {} called new_group as often as {}.",
                                         (callers.empty() ? others : callers).text(),
                                         (callers.empty() ? without : with).text()));
}

Explanation explain_groups(const JobFacts& facts) {
  for (const WaitEdge& edge : facts.graph.edges) {
    if (edge.group == nullptr || edge.group->is_world ||
        edge.group->ends.size() >= edge.group->members.size())
      continue;
    RankSet without;
    for (const Rank rank : edge.awaited) {
      if (never_makes(facts, edge, rank)) without.insert(rank);
    }
    if (without.empty()) continue;

    Finding finding{Cause::group_creation_mismatch};
    blame_a_side(finding, facts, *edge.group, without);
    const Member& other = *facts.job.member(without.front());
    const bool caller_first = finding.culprits.contains(edge.member->rank);
    const std::string what =
        is_split_meeting(*edge.end->communicator) ? "new_group call" : edge.group->title();
    const std::string place = place_of(edge.member->trace().site(edge.end->communicator->site));
    finding.summary = caller_first ? fmt::format("{} made a {} at {} that {} never made.",
                                                 finding.culprits.without(without).text(), what,
                                                 place, without.text())
                                   : fmt::format("{} never made the {} that rank {} made at {}.",
                                                 without.text(), what, edge.member->rank, place);
    for (const Member* member :
         {caller_first ? edge.member : &other, caller_first ? &other : edge.member}) {
      finding.evidence.push_back(
          fmt::format("Rank {} made {}.", member->rank, groups_made(facts.job, *member)));
      const auto& all = member->trace().communicators;
      for (auto made = all.rbegin(); made != all.rend() && made - all.rbegin() < 4; ++made) {
        if (!made->is_world) add_lines(finding, *member, member->trace().site(made->site), 1);
      }
    }
    add_waiters(finding, facts);
    finding.fix = fix_for_groups;
    return creation(finding, Strength::recorded, facts);
  }
  return std::nullopt;
}

// Two ranks hold different places in groups that are opened at one line, and each group lacks one:
//
//   for stage in requests:  # [0, 1] on one engine, and [1, 0] on the other
//       groups[stage] = join_side_group(f"update-{stage}", ports[stage], member, size)
Explanation explain_crossed_joins(const JobFacts& facts) {
  if (!facts.graph.roots.empty()) return std::nullopt;
  std::vector<const WaitEdge*> joiners;
  for (const WaitEdge& edge : facts.graph.edges) {
    if (edge.kind == WaitKind::create && edge.group != nullptr &&
        !edge.end->communicator->is_world && edge.end->communicator->members.empty())
      joiners.push_back(&edge);
  }
  const auto could_fill = [](const WaitEdge& one, const WaitEdge& other) {
    const int place = one.end->communicator->group_rank;
    return place >= 0 && place < other.group->size && other.group->rank_at(place) < 0 &&
           other.group->end_of(one.member->rank) == nullptr;
  };
  for (const WaitEdge* other : joiners) {
    const WaitEdge& one = *joiners.front();
    if (!could_fill(one, *other) || !could_fill(*other, one) ||
        place_of(one.site()) != place_of(other->site()))
      continue;
    Finding finding{Cause::group_creation_mismatch};
    for (const WaitEdge* edge : joiners) {
      if (edge->group == one.group || edge->group == other->group)
        finding.culprits.insert(edge->member->rank);
    }
    finding.summary = fmt::format(
        "at {}, rank {} is joining {} and rank {} is joining {}. Each group lacks the place that "
        "the other rank asks for.",
        place_of(one.site()), one.member->rank, one.group->label(), other->member->rank,
        other->group->label());
    for (const WaitEdge* edge : {&one, other}) {
      finding.evidence.push_back(fmt::format(
          "Rank {} joins {} as member {} of {}.", edge->member->rank, edge->group->label(),
          edge->end->communicator->group_rank, edge->group->size));
    }
    finding.evidence.emplace_back("Groups on stores of their own do not list their members.");
    add_lines(finding, *one.member, one.site());
    add_waiters(finding, facts);
    finding.fix = "if these ranks belong to both groups, let them join in the same order.";
    return creation(finding, Strength::hint, facts);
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

constexpr const char* fix_for_models =
    "build the same modules, with the same shapes and requires_grad, in the same order on every "
    "rank.";

Fact explain_constructor(const JobFacts& facts) {
  const Edit& edit = facts.edit;
  Finding finding = edit_finding(facts, fork_of(facts));
  const RankClass& side = edit.culprit();
  const RankClass& other = edit.peer();
  if (side.phase() == other.phase()) {
    finding.summary = fmt::format("{} gave DDP another model at {} than {}.", side.ranks.text(),
                                  place_of(side.site()), other.ranks.text());
    finding.fix = fix_for_models;
    return disagreement(finding, edit.strays.strength(), facts);
  }
  if (side.phase() == Phase::constructor) {
    finding.summary = fmt::format("{} built a DDP model at {}, and {} did not.", side.ranks.text(),
                                  place_of(side.site()), other.ranks.text());
  } else {
    finding.summary = fmt::format("{} did not build the DDP model that {} built at {}.",
                                  side.ranks.text(), other.ranks.text(), place_of(other.site()));
  }
  add_advice(finding,
             "DDP's constructor is a collective: call it on every rank of its group, in the same "
             "order.");
  return disagreement(finding, edit.strays.strength(), facts);
}

Fact explain_refusal(const JobFacts& facts, const RefusedModels& refused) {
  Finding finding{Cause::group_creation_mismatch,
                  minority_of(refused.like_first, refused.others).ranks};
  const bool are_few = finding.culprits.contains(refused.others.front());
  finding.summary = fmt::format("{} gave DDP another model at {} than {}.",
                                (are_few ? refused.others : refused.like_first).text(),
                                place_of(refused.exception.raised_at),
                                (are_few ? refused.like_first : refused.others).text());
  finding.evidence.push_back(
      fmt::format("Rank {} raised {}", refused.member->rank, describe(refused.exception)));
  add_lines(finding, *refused.member, refused.exception.raised_at);
  finding.victims = facts.job.ranks().without(finding.culprits);
  finding.fix = fix_for_models;
  return {.finding = finding,
          .strength = Strength::recorded,
          .when = at(point::before_call(0), facts.job.ranks()),
          .is_comparison = true};
}

// NCCL splits such groups off without an error, and the job can then end well.
Explanation group_with_other_members(const JobFacts& facts) {
  for (const Group& group : facts.job.groups) {
    if (group.is_world || facts.job.has_several_worlds || !group.unrecorded.empty() ||
        group.ends.empty() || group.ends.size() >= group.members.size())
      continue;
    const GroupEndpoint& maker = group.ends.front();
    if (namesake(maker.member, group) == nullptr || maker.communicator->collective_count == 0)
      continue;
    RankSet without;
    for (const Rank rank : group.members) {
      if (group.end_of(rank) == nullptr && namesake(facts.job.member(rank), group) != nullptr)
        without.insert(rank);
    }
    if (without.empty()) continue;

    const Member& other = *facts.job.member(without.front());
    const Communicator& theirs = *namesake(&other, group);
    Finding finding{Cause::group_creation_mismatch};
    blame_a_side(finding, facts, group, without);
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
    return creation(finding, Strength::recorded, facts);
  }
  return std::nullopt;
}

}  // namespace

Explanation group_creation_mismatch(const JobFacts& facts) {
  if (facts.refused_models) return explain_refusal(facts, *facts.refused_models);
  if (facts.edit.cause == Cause::group_creation_mismatch) return explain_constructor(facts);
  // Ranks that disagree within a group have all made it.
  const auto& divergence = facts.divergence;
  if (divergence && divergence->seq != 0 && divergence->odd().end != nullptr &&
      divergence->usual().end != nullptr)
    return std::nullopt;
  if (!facts.is_in_trouble()) return group_with_other_members(facts);
  Explanation of_lists = explain_groups(facts);
  return of_lists ? of_lists : explain_crossed_joins(facts);
}

}  // namespace ddpdiag
