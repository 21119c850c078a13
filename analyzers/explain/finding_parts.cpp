#include "analyzers/explain/finding_parts.h"

#include <algorithm>
#include <map>

#include "analyzers/explain/call_origin.h"
#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"
#include "analyzers/model/shape.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

Location location_of(const Member& member, const Frame& frame) {
  return {member.rank, frame.file, frame.line,
          source_line(member.snapshot->sources, frame.file, frame.line)};
}

std::string describe_call(const WaitEdge& edge) {
  const Operation& op = edge.call->op;
  if (!is_transfer(op.kind)) {
    const std::string number =
        edge.member->has_history() ? fmt::format(" #{}", edge.call->seq) : "";
    return fmt::format("{}{} in {}", name_of(op.kind), number, edge.group->label());
  }
  const Rank peer = edge.group->rank_at(op.peer);
  const bool has_shim = edge.member->trace().source == TraceSource::shim;
  const char* unnamed = has_shim ? "any rank" : "an unknown rank";
  return fmt::format("{} {} {}{}", name_of(op.kind), op.kind == OpKind::send ? "to" : "from",
                     peer < 0 ? unnamed : fmt::format("rank {}", peer),
                     edge.call->tag != 0 ? fmt::format(" with tag {}", edge.call->tag) : "");
}

}  // namespace

std::optional<Location> locate(const Member& member, const Stack& stack) {
  const Stack frames = user_frames(stack);
  if (frames.empty()) return std::nullopt;
  return location_of(member, frames.front());
}

std::string place_of(const Stack& stack) {
  const Stack frames = user_frames(stack);
  return frames.empty() ? "an unknown line" : short_place(frames.front());
}

std::string quote(const Member& member, const Frame& frame) {
  return fmt::format("{} `{}`", short_place(frame), location_of(member, frame).source);
}

void add_lines(Finding& finding, const Member& member, const Stack& stack, std::size_t depth,
               const std::string& owner) {
  for (const Frame& frame : user_frames(stack)) {
    if (depth-- == 0 || finding.locations.size() == max_locations) return;
    const bool known = std::ranges::any_of(finding.locations, [&](const Location& location) {
      return location.line == frame.line && location.file == frame.file;
    });
    if (!known) finding.locations.emplace_back(location_of(member, frame)).owner = owner;
  }
}

std::string arguments_of(const Group& group, const Operation& op) {
  if (op.kind == OpKind::barrier || op.kind == OpKind::monitored_barrier) return {};
  std::string text = tensor_text(op, group.size);
  const auto append = [&](std::string_view part) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", part);
  };
  if (op.reduction != Reduction::unknown && op.reduction != Reduction::sum)
    append(name_of(op.reduction));
  const bool transfer = is_transfer(op.kind);
  if (const Rank root = group.rank_at(op.peer); root >= 0 && !transfer)
    append(fmt::format("root {}", root));
  return text;
}

std::string describe(const WaitEdge& edge) {
  const std::string group = edge.group != nullptr ? edge.group->label() : "a group";
  switch (edge.kind) {
    case WaitKind::create:
      return "the creation of " + group;
    case WaitKind::close:
      return "the destruction of " + group;
    case WaitKind::store_key:
      if (edge.blocked->wait.detail.empty()) return "a store key";
      return fmt::format("the store key \"{}\"", edge.blocked->wait.detail);
    case WaitKind::store_connect: {
      if (const std::string& address = edge.blocked->wait.detail; !address.empty())
        return "the rendezvous at " + address;
      if (!is_starting(*edge.member)) return "the rendezvous at a store of its own";
      const Store store = store_of(*edge.member);
      return fmt::format("the rendezvous at {}:{}", store.host, store.port);
    }
    default:
      return edge.call != nullptr ? describe_call(edge) : "a call";
  }
}

std::vector<AlikeEdges> join_alike(const std::vector<WaitEdge>& edges) {
  std::vector<AlikeEdges> joined;
  std::map<std::pair<const Group*, std::string>, std::size_t> index;
  std::map<const void*, std::string> origins;  // Ranks that behave alike share their sites.
  for (const WaitEdge& edge : edges) {
    const auto [origin, is_new_site] = origins.try_emplace(edge.site().identity());
    if (is_new_site) origin->second = origin_key(edge.site());
    const auto [entry, is_new] =
        index.try_emplace({edge.group, describe(edge) + origin->second}, joined.size());
    if (is_new) joined.push_back({.edge = &edge});
    AlikeEdges& alike = joined[entry->second];
    alike.ranks.insert(edge.member->rank);
    if (alike.awaited != edge.awaited) alike.awaited.insert(edge.awaited);
  }
  return joined;
}

void add_waiters(Finding& finding, const JobFacts& facts) {
  std::vector<AlikeEdges> all = join_alike(facts.graph.edges);
  // Those that wait for a culprit itself come before those that wait for them.
  std::stable_partition(all.begin(), all.end(), [&](const AlikeEdges& alike) {
    return std::ranges::any_of(finding.culprits,
                               [&](Rank rank) { return alike.awaited.contains(rank); });
  });
  for (const auto& [ranks, awaited, edge] : all) {
    const Member& member = *edge->member;
    const WaitEdge* other = edge == all.front().edge ? all.back().edge : all.front().edge;
    const Stack shown = past_helpers(edge->site(), member.trace(), other->site());
    finding.rows.push_back(
        {.ranks = ranks,
         .action = describe(*edge),
         .arguments = awaited.empty() ? "" : "waits for " + awaited.text(),
         .location = locate(member, shown),
         .within = origin_of_call(facts.job, member, ranks, edge->call, edge->site())});
    add_lines(finding, member, shown, 1);
    add_lines(finding, member, edge->site(), 1);
  }
  finding.victims = facts.graph.waiting.without(finding.culprits);
}

std::string while_others_wait(const JobFacts& facts, const RankSet& culprits) {
  const RankSet others = facts.graph.waiting.without(culprits);
  if (others.empty()) return {};
  const bool gone = facts.job.member(others.front())->is_gone();
  return fmt::format(" while {} {} for {}", others.text(),
                     gone ? "waited" : others.verb("waits", "wait"), culprits.verb("it", "them"));
}

void add_exception(Finding& finding, const Member& member, const Member* other) {
  const Thread* thread = leading_thread(member);
  if (thread != nullptr && thread->exception) {
    finding.evidence.push_back(fmt::format("Rank {} is handling {}, raised at {}.", member.rank,
                                           describe(*thread->exception),
                                           place_of(thread->exception->raised_at)));
    return add_lines(finding, member, thread->exception->raised_at, 1);
  }
  std::vector<PrintedException> printed = member.process->printed.exceptions;
  std::erase_if(printed, [](const PrintedException& one) { return is_secondary(one.exception); });
  if (printed.empty()) return;
  const auto& [exception, is_chained, ended_thread] = printed.back();
  const auto is_same = [&own = exception](const PrintedException& one) {
    return one.exception.type == own.type && one.exception.message == own.message;
  };
  if (other != nullptr && std::ranges::any_of(other->process->printed.exceptions, is_same)) return;
  finding.evidence.push_back(fmt::format(
      "{} rank {} {} {}, raised at {}.", ended_thread ? "A thread of" : "Earlier,", member.rank,
      ended_thread ? "died of" : "printed", describe(exception), place_of(exception.raised_at)));
  add_lines(finding, member, exception.raised_at, 1);
  if (ended_thread && finding.cause == Cause::rank_blocked)
    finding.fix =
        "fix that exception, and hand a thread's exception to the code that waits for its work.";
}

}  // namespace ddpdiag
