// Ranks wait on each other across groups, or in the order of their sends and receives.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

bool is_in_transfer(const WaitEdge& edge) {
  return edge.call != nullptr && is_transfer(edge.call->op.kind);
}

// The need of the only peer that a transfer waits for, or null.
const WaitEdge* peer_of(const WaitGraph& graph, const WaitEdge& edge) {
  const bool has_one = is_in_transfer(edge) && edge.awaited.size() == 1;
  return has_one ? graph.edge_of(edge.awaited.front()) : nullptr;
}

RankSet with_unknown_peers(const WaitGraph& graph) {
  RankSet ranks;
  for (const Rank rank : graph.cycle) {
    const WaitEdge& edge = *graph.edge_of(rank);
    const bool has_shim = edge.member->trace().source == TraceSource::shim;
    if (!has_shim && is_in_transfer(edge) && edge.awaited.size() > 1) ranks.insert(rank);
  }
  return ranks;
}

// "rank 0 waits for rank 1, which waits for rank 0".
std::string walk(const WaitGraph& graph) {
  constexpr std::size_t max_steps = 5;
  RankSet seen;
  Rank rank = graph.cycle.front();
  std::string text = fmt::format("rank {}", rank);
  while (!seen.contains(rank)) {
    if (seen.size() == max_steps) return text + ", and so on in a circle";
    const RankSet& awaited = graph.edge_of(rank)->awaited;
    const auto next =
        std::ranges::find_if(awaited, [&](Rank other) { return graph.cycle.contains(other); });
    if (next == awaited.end()) break;
    text += fmt::format("{} waits for rank {}", seen.empty() ? "" : ", which", *next);
    seen.insert(std::exchange(rank, *next));
  }
  return text;
}

// A rank waits for one more transfer of a series, and its peer has gone on to a collective.
bool add_unanswered_transfer(Finding& finding, const WaitGraph& graph) {
  for (const Rank rank : graph.cycle) {
    const WaitEdge& edge = *graph.edge_of(rank);
    const WaitEdge* peer = peer_of(graph, edge);
    if (peer == nullptr || edge.call->seq < 2) continue;
    if (peer->call == nullptr || is_in_transfer(*peer)) continue;
    finding.evidence.push_back(fmt::format(
        "This is {} #{} of rank {} with rank {}, which went on to {} without answering it.",
        name_of(edge.call->op.kind), edge.call->seq, rank, peer->member->rank,
        place_of(peer->site())));
    return true;
  }
  return false;
}

// The ranks whose transfers only queue behind two that would wait for each other without them: one
// in a transfer, and its peer in a collective. The later stages of a pipeline do.
struct Queue {
  RankSet ranks;
  RankSet in_step;  // Those that wait for the same one of a series as the rank at its head.
};

Queue queue_behind_pairs(const WaitGraph& graph) {
  std::map<Rank, std::vector<const WaitEdge*>> waiters_of;
  std::vector<const WaitEdge*> heads;
  for (const Rank rank : graph.cycle) {
    const WaitEdge* edge = graph.edge_of(rank);
    const WaitEdge* peer = peer_of(graph, *edge);
    if (peer == nullptr) continue;
    waiters_of[peer->member->rank].push_back(edge);
    if (!is_in_transfer(*peer) && peer->awaited.contains(rank)) heads.push_back(edge);
  }
  Queue queue;
  for (const WaitEdge* head : heads) {
    const Call& first = *head->call;
    std::vector<Rank> unvisited{head->member->rank};
    while (!unvisited.empty()) {
      const Rank awaited = unvisited.back();
      unvisited.pop_back();
      for (const WaitEdge* edge : waiters_of[awaited]) {
        const Rank rank = edge->member->rank;
        unvisited.push_back(rank);
        queue.ranks.insert(rank);
        if (first.seq > 1 && edge->call->seq == first.seq && edge->call->op.kind == first.op.kind)
          queue.in_step.insert(rank);
      }
    }
  }
  return queue;
}

// The one rank that is in a collective while several wait in transfers with it, or in step behind
// one that does.
const WaitEdge* common_peer(const WaitGraph& graph, const Queue& queue) {
  const WaitEdge* peer = nullptr;
  for (const Rank rank : graph.cycle) {
    const WaitEdge* edge = graph.edge_of(rank);
    if (is_in_transfer(*edge)) continue;
    if (peer != nullptr || edge->call == nullptr) return nullptr;
    peer = edge;
  }
  if (peer == nullptr) return nullptr;
  const auto waits_for_it = [&](Rank rank) {
    return queue.in_step.contains(rank) || peer_of(graph, *graph.edge_of(rank)) == peer;
  };
  return std::ranges::count_if(graph.cycle, waits_for_it) > 1 ? peer : nullptr;
}

Fact explain_edit(const JobFacts& facts) {
  const Edit& edit = facts.edit;
  const Parting parting = edit.is_omission() ? Parting{} : fork_of(facts);
  Finding finding = edit_finding(facts, parting);
  const RankClass& side = edit.culprit();
  const RankClass& peer = edit.peer();
  if (edit.is_omission()) {
    finding.summary = fmt::format("{} went on to {} at {} without answering the {} of {} at {}.",
                                  edit.lacker.ranks.text(), name_of(edit.lacker.call->op.kind),
                                  place_of(edit.lacker.site()), name_of(edit.operation),
                                  edit.maker.ranks.text(), place_of(edit.site));
    finding.fix = "let both ends of that transfer agree on whether it is made.";
  } else if (same_place(side.site(), peer.site()) && edit.kind == EditKind::changed) {
    finding.summary =
        fmt::format("{} called {} at {} in {}, where rank {} called it in {}.", side.ranks.text(),
                    name_of(side.call->op.kind), place_of(side.site()), side.group->label(),
                    peer.member->rank, peer.group->label());
    finding.fix =
        "pass the same group to this call on every rank. If it is made for several groups in turn, "
        "take them in one order.";
  } else if (finding.fix.empty()) {
    finding.fix = "use these two groups in one order on every rank.";
  }
  return disagreement(finding, edit.strays.strength(), facts);
}

const char* fix_for_cycle(const WaitGraph& graph, bool transfers) {
  if (!transfers)
    return "use the groups in the same order on every rank, and call each collective on all of its "
           "group's members.";
  const bool is_batched = std::ranges::any_of(graph.cycle, [&](Rank rank) {
    return is_at(graph.edge_of(rank)->site(), LibraryCode::transfer_batch);
  });
  const bool all_send = std::ranges::all_of(graph.cycle, [&](Rank rank) {
    const Call* call = graph.edge_of(rank)->call;
    return call != nullptr && call->op.kind == OpKind::send;
  });
  if (all_send && !is_batched)
    return "a send waits for its receive: let one side receive first, or post both with "
           "batch_isend_irecv. Check that peers and tags match.";
  return is_batched
             ? "give each send of a batch a receive in the batch that its peer posts at the same "
               "point, with the same peers and tags."
             : "pair each receive with a send that is already under way: let one side send first, "
               "or post both with batch_isend_irecv. Check that peers and tags match.";
}

}  // namespace

Explanation order_cycle(const JobFacts& facts) {
  if (facts.edit.cause == Cause::order_cycle) return explain_edit(facts);
  const WaitGraph& graph = facts.graph;
  if (graph.cycle.empty()) return std::nullopt;
  const bool has_sides =
      facts.divergence && facts.divergence->seq == 0 && !facts.edit.strays.ranks.empty();
  const bool transfers = std::ranges::any_of(
      graph.cycle, [&](Rank rank) { return is_in_transfer(*graph.edge_of(rank)); });
  const Queue queue = queue_behind_pairs(graph);
  // Either end of a transfer may be the one that is out of order, however many are like it.
  Finding finding{Cause::order_cycle, has_sides && !transfers ? facts.edit.strays.ranks
                                                              : graph.cycle.without(queue.ranks)};
  finding.summary = walk(graph) + ".";
  if (const WaitEdge* peer = common_peer(graph, queue)) {
    finding.culprits = {peer->member->rank};
    finding.summary =
        fmt::format("rank {} went on to {} at {} while {} wait in sends or receives.",
                    peer->member->rank, name_of(peer->call->op.kind), place_of(peer->site()),
                    graph.cycle.without(finding.culprits).text());
  }
  const RankSet unsure = with_unknown_peers(graph);
  const WaitEdge& first = *graph.edge_of((unsure.empty() ? finding.culprits : unsure).front());
  if (!unsure.empty()) {
    finding.culprits = {};
    finding.summary = fmt::format("{} wait for each other, and nothing shows the {} of {}.",
                                  graph.cycle.text(), unsure.verb("peer", "peers"), unsure.text());
  }
  add_lines(finding, *first.member, first.site());
  add_waiters(finding, facts);
  finding.evidence.push_back(fmt::format(
      fmt::runtime(
          graph.proof
              ? "None of {} can make the call that another waits for until its own has finished."
              : "Each of {} has an unfinished call that another of them has yet to join."),
      graph.cycle.text()));
  finding.fix = fix_for_cycle(graph, transfers);
  if (add_unanswered_transfer(finding, graph)) {
    finding.fix =
        "make as many sends as receives before the collective: in a pipeline, give every stage the "
        "same number of microbatches.";
  }
  // A cycle holds whatever the ranks outside it do, but one that failed may have caused it.
  const bool holds_anyway = facts.is_deadlocked() && facts.failures.empty();
  return Fact{.finding = finding,
              .strength = graph.proof ? Strength::proven : Strength::hint,
              .when = at(holds_anyway ? point::now : point::in_wait, graph.cycle),
              .effect = holds_anyway ? Effect::holds : Effect::symptom,
              .is_comparison = true};
}

}  // namespace ddpdiag
