// A rank sleeps or polls outside communication: on a DataLoader, a lock, a file, a pipe or stdin.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/awaited_rank.h"
#include "analyzers/explain/driver.h"
#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/spots.h"

namespace ddpdiag {
namespace {

const char* fix_for(const std::vector<Link>& chain) {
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
  if (is_at(last.thread->python, Spot::destroys_group)) {
    return "destroying a group may wait for its other members: destroy it on all of them, at the "
           "same point.";
  }
  if (last.thread->wait && last.thread->wait->kind == WaitKind::store_key) {
    return "set that key on some rank before this one waits for it.";
  }
  const auto& call = last.thread->system_call;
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
  std::string doing = describe_wait_chain(*awaited.member->snapshot, last) + at_line(last);
  if (last.role.empty()) return doing;
  return fmt::format("{}, which is {}",
                     describe_wait_for(awaited.chain[awaited.chain.size() - 2], last), doing);
}

}  // namespace

Explanation rank_blocked(const JobFacts& facts) {
  const auto awaited_ranks = find_awaited_ranks(facts, Doing::blocked);
  if (awaited_ranks.empty()) return std::nullopt;
  Finding finding = awaited_rank_finding(Cause::rank_blocked, facts, awaited_ranks);
  finding.summary = awaited_rank_summary(facts, awaited_ranks, blocked_on);
  if (finding.fix.empty()) add_driver(finding, facts, awaited_ranks.front());
  if (finding.fix.empty()) finding.fix = fix_for(awaited_ranks.front().chain);
  return Fact{finding, Strength::recorded, at(point::now, finding.culprits), Effect::symptom};
}

}  // namespace ddpdiag
