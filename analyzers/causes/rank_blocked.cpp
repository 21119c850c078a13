// A rank sleeps or polls outside communication: on a DataLoader, a lock, a file, a pipe or stdin.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/awaited_rank.h"
#include "analyzers/explain/call_origin.h"
#include "analyzers/explain/driver.h"
#include "analyzers/explain/loop_words.h"
#include "analyzers/job/startup.h"
#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

// Of a thread that computes, or wakes by itself.
std::optional<PollingLoop> loop_of(const AwaitedRank& awaited) {
  const Link& last = awaited.chain.back();
  if (last.thread == nullptr || last.thread->wait || is_at_debugger(*last.thread))
    return std::nullopt;
  const auto& call = last.thread->system_call;
  const bool goes_round = !call || call->timed || call->resource == Resource::timer;
  return goes_round ? find_polling_loop(*awaited.member, last) : std::nullopt;
}

const Wait* key_wait_of(const AwaitedRank& awaited) {
  const Thread* thread = awaited.chain.front().thread;
  const bool waits = thread != nullptr && thread->wait && thread->wait->kind == WaitKind::store_key;
  return waits ? &*thread->wait : nullptr;
}

// When all wait for keys, no rank is awaited, and yet they hold the job up.
std::vector<AwaitedRank> ranks_at_unset_keys(const JobFacts& facts) {
  std::vector<AwaitedRank> found;
  for (const WaitEdge& edge : facts.graph.edges) {
    const Member& member = *edge.member;
    if (edge.kind != WaitKind::store_key || !edge.awaited.empty() || is_starting(member) ||
        member.is_gone() || member.is_imported() || !facts.is_in_trouble())
      return {};
    if (&edge == facts.graph.edge_of(member.rank))
      found.push_back({&member, follow_wait_chain(member)});
  }
  return found;
}

//   store.wait([f"ready/{peer}"])
//   store.set(f"ready/{rank}", "1")
bool wait_for_each_others_keys(const JobFacts& facts, const std::vector<AwaitedRank>& awaited) {
  if (awaited.size() < 2 || !std::ranges::all_of(awaited, key_wait_of)) return false;
  const auto differs = [&](const AwaitedRank& one) {
    return key_wait_of(one)->detail != key_wait_of(awaited.front())->detail;
  };
  return std::ranges::any_of(awaited, differs) && facts.job.unseen_ranks().empty() &&
         facts.job.ranks().without(facts.graph.waiting).empty();
}

std::string fix_for(const AwaitedRank& awaited) {
  const std::vector<Link>& chain = awaited.chain;
  // A process that does not empty a pipe holds the writer up, whatever it does instead.
  const auto writer = std::ranges::find_if(chain, [](const Link& link) {
    const auto call = link.thread != nullptr ? link.thread->system_call : std::nullopt;
    return call && call->resource == Resource::pipe && call->name.starts_with("write");
  });
  const Link& last = writer != chain.end() ? *writer : chain.back();
  if (last.thread == nullptr) return "look at what that process is doing.";
  if (is_at_debugger(*last.thread)) {
    return "remove the breakpoint, or use torch.distributed.breakpoint(), which holds the other "
           "ranks too.";
  }
  if (is_at(last.thread->python, LibraryCode::destroys_group)) {
    return "destroying a group may wait for its other members: destroy it on all of them, at the "
           "same point.";
  }
  if (last.thread->wait && last.thread->wait->kind == WaitKind::store_key) {
    return "set that key on some rank before this one waits for it.";
  }
  const auto& call = last.thread->system_call;
  if (const auto loop = writer == chain.end() ? loop_of(awaited) : std::nullopt) {
    return what_ends(*awaited.member, *loop) +
           ". See that whatever should end it does not wait for this rank in turn, and give the "
           "loop a deadline.";
  }
  if (!is_asleep(*last.thread)) {
    return fmt::format(
        "if the code{} can run for ever on some input, bound it. If it is only slow, raise --stall "
        "and the group's timeout.",
        at_line(last));
  }
  if (call && (call->resource == Resource::terminal || call->target == "stdin")) {
    return "a rank has nobody to answer it: pass the answer as an argument, or turn the prompt "
           "off.";
  }
  switch (call ? call->resource : Resource::other) {
    case Resource::file:
      return "check that file and its file system. If it is only slow, the job will go on by "
             "itself.";
    case Resource::file_lock:
      return "release the lock before any collective, or let one rank do the work and the others "
             "wait at a barrier.";
    case Resource::pipe:
      return "read or close the pipe's other end; for a subprocess, use communicate() instead of "
             "wait().";
    case Resource::socket:
      return "check that server, and give the request a timeout.";
    default:
      return "find what should wake it at that line. If it is only slow, raise --stall and the "
             "group's timeout.";
  }
}

std::string blocked_on(const AwaitedRank& awaited) {
  const Link& last = awaited.chain.back();
  const auto loop = loop_of(awaited);
  std::string doing =
      describe_wait_chain(*awaited.member->snapshot, last) + in_module(last.thread) +
      (loop ? (in_module(last.thread).empty() ? " in the loop " : ", in the loop ") +
                  quote(*awaited.member, loop->header)
            : at_line(last));
  if (last.role.empty()) return doing;
  return fmt::format("{}, which is {}",
                     describe_wait_for(awaited.chain[awaited.chain.size() - 2], last), doing);
}

}  // namespace

Explanation rank_blocked(const JobFacts& facts) {
  auto awaited_ranks = find_awaited_ranks(facts, Doing::blocked);
  if (facts.awaited_ranks.empty()) awaited_ranks = ranks_at_unset_keys(facts);
  if (awaited_ranks.empty()) return std::nullopt;
  Finding finding = awaited_rank_finding(Cause::rank_blocked, facts, awaited_ranks);
  finding.summary = awaited_rank_summary(facts, awaited_ranks, blocked_on);
  if (const auto loop = loop_of(awaited_ranks.front()))
    add_polling_loop(finding, *awaited_ranks.front().member, *loop);
  if (wait_for_each_others_keys(facts, awaited_ranks)) {
    finding.summary = fmt::format(
        "{} wait for each other in the store: each needs a key, and no rank is free to set one.",
        finding.culprits.text());
    finding.fix = fmt::format("set each rank's key before it waits{}, and check the keys' names.",
                              at_line(awaited_ranks.front().chain.front()));
  }
  if (finding.fix.empty()) add_driver(finding, facts, awaited_ranks.front());
  if (finding.fix.empty()) finding.fix = fix_for(awaited_ranks.front());
  return Fact{finding, Strength::recorded, at(point::now, finding.culprits), Effect::symptom};
}

}  // namespace ddpdiag
