#include "analyzers/progress/parts.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/libraries/call_site.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/cycles.h"
#include "analyzers/progress/endless_sleep.h"
#include "analyzers/progress/failures.h"
#include "analyzers/progress/idle_time.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

// More ends than this are one fault that struck in many places.
constexpr std::size_t max_parts = 8;

RankSet common_ranks(const RankSet& one, const RankSet& other) {
  return one.without(one.without(other));
}

// Sets of ranks at which waits end. Those that share a rank are one.
class Ends {
 public:
  void add(RankSet ranks) {
    if (ranks.empty() || has_too_many()) return;
    std::erase_if(all, [&](const RankSet& known) {
      const bool is_shared = !common_ranks(ranks, known).empty();
      if (is_shared) ranks.insert(known);
      return is_shared;
    });
    all.push_back(std::move(ranks));
  }
  [[nodiscard]] bool has_too_many() const { return all.size() > max_parts * max_parts; }

  std::vector<RankSet> all;
};

// Ranks that are late at one line have one reason. So have those that are gone or out of sight,
// since a launcher ends them all.
void add_roots(Ends& ends, const Job& job, const WaitGraph& graph, const RankSet& failed) {
  std::map<std::string, RankSet> by_place{{"", failed}};
  for (const Rank rank : graph.roots) {
    const Member* member = job.member(rank);
    const Thread* thread = member != nullptr ? leading_thread(*member) : nullptr;
    by_place[thread != nullptr ? place_key(thread->python) : ""].insert(rank);
  }
  for (const auto& [place, ranks] : by_place) ends.add(ranks);
  std::set<const void*> seen;
  for (const WaitEdge& edge : graph.edges) {
    if (seen.insert(edge.awaited.identity()).second && edge.awaited.size() > 1 &&
        edge.awaited.without(graph.roots).empty())
      ends.add(edge.awaited);
  }
}

// Ranks that hold each other, in calls that differ or in a cycle. A late rank that they also wait
// for could not help them by coming, and so is no fault of its own.
void add_knots(Ends& ends, const WaitGraph& graph) {
  const auto add = [&](RankSet ranks, const WaitEdge& edge) {
    ranks.insert(common_ranks(edge.awaited, graph.roots));
    ends.add(std::move(ranks));
  };
  std::set<const Group*> seen;
  for (const WaitEdge& edge : graph.edges) {
    if (!edge.mismatch) continue;
    if (is_transfer(edge.call->op.kind)) {
      add(RankSet{edge.member->rank, edge.group->rank_at(edge.call->op.peer)}.without({-1}), edge);
    } else if (seen.insert(edge.group).second) {
      RankSet callers{edge.member->rank};
      for (const GroupEndpoint& end : edge.group->ends) {
        if (end.collective(edge.call->seq) != nullptr) callers.insert(end.rank());
      }
      add(callers, edge);
    }
  }
  std::vector<WaitEdge> rest = graph.edges;
  RankSet cycle = graph.cycle;
  for (std::size_t count = 0; !cycle.empty() && count <= max_parts; ++count) {
    add(cycle, *graph.edge_of(cycle.front()));
    std::erase_if(rest, [&](const WaitEdge& edge) { return cycle.contains(edge.member->rank); });
    cycle = closed_cycle(rest);
  }
}

// A late rank is a fault of its own only if some rank waits for it and for no other end.
void join_shared_roots(std::vector<RankSet>& ends, const WaitGraph& graph, const RankSet& failed) {
  for (auto end = ends.begin(); end != ends.end();) {
    RankSet own = waiters_for(graph, *end);
    RankSet* sharer = nullptr;
    for (RankSet& other : ends) {
      if (&other == &*end) continue;
      const std::size_t before = own.size();
      own = own.without(other).without(waiters_for(graph, other));
      if (own.size() < before) sharer = &other;
    }
    const bool is_late = end->without(graph.roots.without(failed)).empty();
    if (is_late && own.empty() && sharer != nullptr) {
      sharer->insert(*end);
      end = ends.erase(end);
    } else {
      ++end;
    }
  }
}

// It is stopped, or each of its Python threads sleeps until another of them wakes it.
bool cannot_wake(const Member& member) {
  if (member.is_gone() || idle_time(member).value_or(0) < proof_after) return false;
  return member.is_stopped() || endless_sleep_of(*member.process, 0).has_value();
}

bool hangs_by_itself(const Job& job, const WaitGraph& part) {
  const Verdict verdict = condition_of(job, part).verdict;
  return verdict == Verdict::deadlock || verdict == Verdict::stalled ||
         std::ranges::any_of(part.roots, [&](Rank rank) {
           return job.member(rank) != nullptr && cannot_wake(*job.member(rank));
         });
}

}  // namespace

std::vector<WaitGraph> independent_parts(const Job& job, const WaitGraph& graph) {
  RankSet failed;
  for (const Failure& failure : own_failures(job, graph)) failed.insert(failure.member->rank);
  Ends ends;
  add_roots(ends, job, graph, failed);
  add_knots(ends, graph);
  if (ends.all.size() < 2 || ends.all.size() > max_parts) return {};
  join_shared_roots(ends.all, graph, failed);
  if (ends.all.size() < 2) return {};
  std::ranges::sort(ends.all, {}, &RankSet::front);

  std::vector<WaitGraph> parts;
  for (const RankSet& end : ends.all) {
    RankSet ranks = waiters_for(graph, end);
    for (const RankSet& other : ends.all) ranks = ranks.without(other);
    ranks.insert(end);
    WaitGraph part = cut_down(job, graph, ranks, end);
    if (!common_ranks(end, failed).empty() || hangs_by_itself(job, part))
      parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace ddpdiag
