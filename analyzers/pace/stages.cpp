#include "analyzers/pace/stages.h"

#include <algorithm>
#include <map>
#include <set>

namespace ddpdiag {
namespace {

struct Neighbours {
  std::set<std::size_t> all;
  std::set<std::size_t> sent_to;
  OpKind opening = OpKind::unknown;  // Its very first transfer, if that is still held.
};

std::vector<Neighbours> neighbours_of(const Job& job, const TiedRanks& ranks) {
  constexpr std::size_t latest = 256;
  const RankIndex index{job, ranks};
  std::vector<Neighbours> neighbours(ranks.size());
  std::map<const Call*, std::map<int, bool>> peers_of_history;  // Like ranks share theirs.
  for (const Group& group : job.groups) {
    for (const GroupEndpoint& end : group.ends) {
      const std::span<const Call> calls{end.communicator->transfers};
      const std::optional<std::size_t> own = index.of(end.member);
      if (!own || calls.size() < least_recurring_calls) continue;
      if (calls.front().seq == 1) neighbours[*own].opening = calls.front().op.kind;
      const auto [peers, is_new] = peers_of_history.try_emplace(calls.data());
      if (is_new) {
        for (const Call& call : calls.last(std::min(calls.size(), latest)))
          peers->second[call.op.peer] |= call.op.kind == OpKind::send;
      }
      for (const auto& [group_rank, is_sent_to] : peers->second) {
        const auto peer = index.of(job.member(group.rank_at(group_rank)));
        if (!peer) continue;
        neighbours[*own].all.insert(*peer);
        neighbours[*peer].all.insert(*own);
        if (is_sent_to) neighbours[*own].sent_to.insert(*peer);
      }
    }
  }
  return neighbours;
}

// A chain, or with interleaved stages a ring that is used both ways. Ranks that all begin with the
// same transfer exchange data as equals, as in ring attention.
bool is_pipeline(const std::vector<std::size_t>& linked, const std::vector<Neighbours>& ranks) {
  const auto all = [&](auto holds) {
    return std::ranges::all_of(linked, [&](std::size_t rank) { return holds(ranks[rank]); });
  };
  const OpKind opening = ranks[linked.front()].opening;
  if (linked.size() < 2 || !all([](const Neighbours& one) { return one.all.size() <= 2; }) ||
      (opening != OpKind::unknown &&
       all([&](const Neighbours& one) { return one.opening == opening; })))
    return false;
  return !all([](const Neighbours& one) { return one.all.size() == 2; }) ||
         all([](const Neighbours& one) { return one.sent_to.size() == 2; });
}

}  // namespace

std::vector<int> stages_of(const Job& job, const TiedRanks& ranks) {
  const std::vector<Neighbours> neighbours = neighbours_of(job, ranks);
  std::vector<int> stages(ranks.size(), no_stage);
  std::vector<bool> is_seen(ranks.size());
  for (std::size_t first = 0; first < ranks.size(); ++first) {
    if (is_seen[first]) continue;
    is_seen[first] = true;
    std::vector<std::size_t> linked{first};
    for (std::size_t next = 0; next < linked.size(); ++next) {
      for (const std::size_t peer : neighbours[linked[next]].all) {
        if (!is_seen[peer]) linked.push_back(peer);
        is_seen[peer] = true;
      }
    }
    if (!is_pipeline(linked, neighbours)) continue;
    std::ranges::sort(linked);
    int stage = 0;
    for (const std::size_t rank : linked) stages[rank] = stage++;
  }
  return stages;
}

}  // namespace ddpdiag
