#include "analyzers/detail/details.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/detail/call_lists.h"
#include "analyzers/explain/finding_parts.h"
#include "analyzers/program/conditions.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {
namespace {

std::string state_text(const Member& member) {
  const std::optional<Ending>& ending = member.process->ending;
  if (ending && ending->signal) return "was ended by " + signal_name(*ending->signal);
  if (ending && ending->exit_code) {
    return fmt::format("{} with status {}", member.is_gone() ? "exited" : "is exiting",
                       *ending->exit_code);
  }
  return member.is_gone() ? "is gone" : member.is_stopped() ? "is stopped" : "";
}

std::string role_of_worker(const Process& worker) {
  const auto loads_data = [](const Thread& thread) {
    return find_frame(thread.python, "/torch/utils/data/", "_worker_loop") != nullptr;
  };
  if (std::ranges::any_of(worker.threads, loads_data)) return "DataLoader worker";
  if (worker.forked || worker.command.empty()) return "child";
  return worker.command.front().substr(worker.command.front().rfind('/') + 1);
}

std::string doing_text(const Member& member, const Thread& thread, const WaitGraph& graph) {
  const auto edge = std::ranges::find_if(graph.edges, [&](const WaitEdge& one) {
    return one.blocked != nullptr && one.blocked->thread == &thread;
  });
  if (edge != graph.edges.end()) {
    const bool names_peer = edge->call != nullptr && is_transfer(edge->call->op.kind);
    return fmt::format("waiting in {}{}", describe(*edge),
                       edge->awaited.empty() || names_peer ? "" : ", for " + edge->awaited.text());
  }
  if (thread.wait && thread.wait->kind == WaitKind::calls) return "waiting for a call";
  return describe_wait_chain(*member.snapshot, Link{member.process, &thread});
}

std::vector<ThreadDetail> threads_of(const Member& member, const WaitGraph& graph, bool is_worker) {
  std::vector<ThreadDetail> threads;
  if (member.is_gone()) return threads;
  const Thread* leader = leading_thread(member);
  for (const Thread& thread : member.process->threads) {
    const Stack& all = thread.native.empty() ? thread.python : thread.native;
    const Stack stack = is_worker ? split_at_fork(all).own : all;
    const bool tells = (&thread == leader && !is_worker) || thread.wait ||
                       std::ranges::any_of(stack, is_user_frame);
    threads.push_back({&thread, doing_text(member, thread, graph), stack, tells});
  }
  std::ranges::stable_sort(threads, {}, [&](const ThreadDetail& one) {
    return std::pair{one.thread != leader, !one.tells};
  });
  return threads;
}

std::vector<ValueDetail> values_held(const Member& member,
                                     const std::vector<ThreadDetail>& threads) {
  std::vector<ValueDetail> values;
  const auto add = [&](const auto& named, const std::string& scope, const Stack& place) {
    for (const auto& [name, value] : named) {
      const auto is_same = [&, &own = name](const ValueDetail& known) {
        return known.name == own && known.scope == scope;
      };
      const bool is_variable = name != "_" && !is_loader_name(name);
      if (is_variable && std::ranges::none_of(values, is_same))
        values.push_back({name, value, scope, locate(member, place)});
    }
  };
  for (const ConditionValues& condition : member.process->values) {
    if (condition.place.empty()) continue;
    const auto is_other_use = [&](const ConditionValues& other) {
      return &other != &condition && !other.place.empty() &&
             other.place.front() == condition.place.front();
    };
    std::string scope = short_place(condition.place.front());
    if (condition.place.size() > 1 && std::ranges::any_of(member.process->values, is_other_use))
      scope += " from " + short_place(condition.place[1]);
    add(condition.values, scope, condition.place);
  }
  for (const ThreadDetail& thread : threads) {
    for (const Frame& frame : user_frames(thread.stack)) {
      const std::string& function = frame.function;
      add(frame.locals, function == "<module>" ? function : function + "()", {frame});
    }
  }
  return values;
}

ProcessDetail process_detail(const Member& member, const WaitGraph& graph, std::string role = {}) {
  std::vector<ThreadDetail> threads = threads_of(member, graph, !role.empty());
  std::vector<ValueDetail> values = values_held(member, threads);
  return {member.process, std::move(role), state_text(member), std::move(threads),
          std::move(values)};
}

RankDetail rank_detail(const RankProcess& rank, const JobFacts& facts) {
  const Member& member = *facts.job.member(rank.rank);
  RankDetail detail{.rank = rank, .own = process_detail(member, facts.graph)};
  for (const Process* child : member.descendants) {
    if (std::ranges::count(facts.job.members, child, &Member::process) > 0) continue;
    const Member worker{.rank = rank.rank, .snapshot = rank.snapshot, .process = child};
    const Ending ending = child->ending.value_or(Ending{});
    if (!worker.is_gone() || ending.signal || ending.exit_code.value_or(0) != 0)
      detail.workers.push_back(process_detail(worker, facts.graph, role_of_worker(*child)));
  }
  std::ranges::stable_sort(detail.workers, {}, [](const ProcessDetail& worker) {
    return std::pair{worker.process->state == RunState::gone,
                     std::ranges::none_of(worker.threads, &ThreadDetail::tells)};
  });
  return detail;
}

// As in diagnose(), the ranks of an ended hang are not mixed with those that replaced them.
std::optional<Job> job_of_rank(std::span<const Snapshot> snapshots, const RankProcess& rank) {
  const auto is_apart = [&](const Snapshot& one) {
    return one.ended_hang != rank.snapshot->ended_hang;
  };
  auto first = snapshots.begin() + (rank.snapshot - snapshots.data());
  const auto last = std::find_if(first, snapshots.end(), is_apart);
  while (first != snapshots.begin() && !is_apart(first[-1])) --first;
  for (Job& job : find_jobs({first, last})) {
    const Member* member = job.member(rank.rank);
    if (member != nullptr && member->process == rank.process) return std::move(job);
  }
  return std::nullopt;
}

}  // namespace

Details details_of(std::span<const Snapshot> snapshots, const JobDiagnosis& job,
                   const RankSet& ranks, bool is_long) {
  const std::size_t most_calls = is_long ? 120 : 12;
  const std::optional<Job> found =
      job.ranks.empty() ? std::nullopt : job_of_rank(snapshots, job.ranks.front());
  if (!found) return {.unseen = ranks};
  const JobFacts facts{*found, build_wait_graph(*found)};
  Details details{.unseen = ranks.without(found->ranks())};
  for (const RankProcess& rank : job.ranks) {
    if (ranks.contains(rank.rank) && !details.unseen.contains(rank.rank))
      details.ranks.push_back(rank_detail(rank, facts));
  }
  if (std::vector<RankDetail>& all = details.ranks; all.size() == 2) {
    details.has_parted = list_calls_side_by_side(all[0], all[1], facts, most_calls);
  } else {
    for (RankDetail& one : all) list_latest_calls(one, *found, most_calls);
  }
  return details;
}

}  // namespace ddpdiag
