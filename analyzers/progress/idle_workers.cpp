#include "analyzers/progress/idle_workers.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/libraries/cpython.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// Anything that polls or sleeps may be woken by a request. A file, a child or a GPU brings none.
bool may_await_request(const Member& member) {
  const Thread* thread = leading_thread(member);
  if (thread == nullptr || member.is_stopped() || has_left(member)) return false;
  if (is_at_debugger(*thread) || thread->state == RunState::disk_sleep) return false;
  if (thread->wait && thread->wait->kind == WaitKind::device) return false;
  const auto& call = thread->system_call;
  constexpr Resource others[] = {Resource::file, Resource::file_lock, Resource::child};
  return !call ||
         (std::ranges::count(others, call->resource) == 0 && !call->name.starts_with("write"));
}

// A polling loop has several lines, so these are all at which the rank was seen.
std::set<std::string> lines_of(const Member& member) {
  std::set<std::string> lines;
  const Thread* thread = leading_thread(member);
  if (thread == nullptr) return lines;
  const Stack now = user_frames(thread->python.empty() ? thread->native : thread->python);
  if (!now.empty()) lines.insert(short_place(now.front()));
  for (const Frame& frame : thread->activity ? thread->activity->lines : Stack{})
    lines.insert(short_place(frame));
  return lines;
}

// The ranks that were seen at the commonest line, and at any line that one of those was seen at.
RankSet ranks_at_commonest_place(const std::vector<const Member*>& members) {
  std::vector<std::set<std::string>> lines;
  std::map<std::string, std::size_t> counts;
  for (const Member* member : members) {
    for (const std::string& line : lines.emplace_back(lines_of(*member))) ++counts[line];
  }
  if (counts.empty()) return {};
  const auto count_of = [](const auto& entry) { return entry.second; };
  const std::string& commonest = std::ranges::max_element(counts, {}, count_of)->first;
  std::set<std::string> place;
  for (const auto& own : lines) {
    if (own.contains(commonest)) place.insert(own.begin(), own.end());
  }
  RankSet ranks;
  for (std::size_t index = 0; index < members.size(); ++index) {
    if (std::ranges::any_of(lines[index], [&](const auto& line) { return place.contains(line); }))
      ranks.insert(members[index]->rank);
  }
  return ranks;
}

}  // namespace

bool waits_for_request(const Job& job, const WaitGraph& graph, const WaitEdge& edge) {
  if (edge.mismatch || edge.awaited.empty() || graph.cycle.contains(edge.member->rank))
    return false;
  const OpKind kind = edge.call != nullptr ? edge.call->op.kind : OpKind::unknown;
  if (kind == OpKind::broadcast || kind == OpKind::scatter) {
    const Rank root = edge.group->rank_at(edge.call->op.peer);
    if (edge.awaited.size() > 1 || (root >= 0 && root != edge.awaited.front())) return false;
  } else if (kind != OpKind::recv && edge.kind != WaitKind::store_key) {
    return false;
  }
  // A rank that waits in its turn is judged by its own wait, and one on another host there.
  return std::ranges::all_of(edge.awaited, [&](Rank rank) {
    const Member* sender = job.member(rank);
    return sender == nullptr || graph.waiting.contains(rank) || may_await_request(*sender);
  });
}

IdleWorkers sort_idle_workers(const Job& job) {
  std::vector<const Member*> living;
  RankSet all;
  for (const Member& member : job.members) {
    if (member.is_gone() || member.is_imported()) continue;
    living.push_back(&member);
    all.insert(member.rank);
  }
  const auto may_await = [&](Rank rank) { return may_await_request(*job.member(rank)); };
  IdleWorkers workers{.elsewhere = all};
  const RankSet most = ranks_at_commonest_place(living);
  if (2 * most.size() > all.size() && std::ranges::all_of(most, may_await))
    workers = {most, all.without(most)};
  if (living.empty() || !std::ranges::all_of(all, may_await)) return workers;

  const Member& first = *living.front();
  if (first.rank == 0 && awaits_request(*leading_thread(first))) living.erase(living.begin());
  workers.may_be_server = ranks_at_commonest_place(living).size() == living.size();
  return workers;
}

}  // namespace ddpdiag
