#include "analyzers/explain/proof_words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/service_threads.h"

namespace ddpdiag {
namespace {

// A cycle through a large job has a step for each rank, and they all read alike.
constexpr std::size_t max_steps = 16;

const Thread& thread_of(const Job& job, const StuckThread& claim) {
  return *std::ranges::find(job.member(claim.rank)->process->threads, claim.tid, &Thread::tid);
}

std::string call_text(const Job& job, Rank rank, std::uint64_t order) {
  const auto placed = job.call(rank, order);
  if (!placed) return "a call";
  return describe(
      WaitEdge{job.member(rank), WaitKind::calls, placed->group, placed->end, placed->call});
}

std::string reason_text(const Job& job, const StuckCall& claim) {
  const auto own = job.call(claim.rank, claim.call);
  const auto theirs = job.call(claim.peer, claim.peer_call);
  switch (claim.reason) {
    case StuckCall::Reason::absent:
      return own && own->call->route == CallRoute::new_group
                 ? "has not joined the group's communicator"
                 : "has not made it";
    case StuckCall::Reason::closed:
      return "closed the group without making it";
    case StuckCall::Reason::died:
      return "died in it";
    case StuckCall::Reason::held_back:
      return "has queued it behind " + call_text(job, claim.peer, claim.behind);
    case StuckCall::Reason::mismatch:
      break;
  }
  if (!theirs) return "made another call in its place";
  if (own && routes_differ(*own->call, *theirs->call))
    return "made its half on another communicator";
  const std::string arguments = arguments_of(*theirs->group, theirs->call->op);
  return fmt::format("made {}{} in its place", name_of(theirs->call->op.kind),
                     arguments.empty() ? "" : " of " + arguments);
}

std::string rank_step(const Member& member) {
  const char* why = member.is_gone() || member.process->ending ? "it has ended"
                    : member.is_imported()                     ? "it has a call that cannot finish"
                                                               : "none of its threads is free";
  return fmt::format("Rank {} can make no further call: {}.", member.rank, why);
}

std::vector<std::string> steps_of(const Job& job, const Proof& proof) {
  std::vector<std::string> steps;
  std::size_t count = 0;
  const auto add = [&](const auto& sentence) {
    if (count++ < max_steps) steps.push_back(sentence());
  };
  std::set<Rank> told;
  const auto add_rank = [&](Rank rank) {
    if (proof.ranks.contains(rank) && told.insert(rank).second)
      add([&] { return rank_step(*job.member(rank)); });
  };
  for (const StuckThread& claim : proof.threads) {
    if (claim.creation_awaits < 0) continue;
    add([&] {
      return fmt::format("Rank {} is creating a group that rank {} has not created.", claim.rank,
                         claim.creation_awaits);
    });
    add_rank(claim.creation_awaits);
  }
  for (const StuckCall& claim : proof.calls) {
    add([&] {
      return fmt::format("Rank {} needs {} to finish, and rank {} {}.", claim.rank,
                         call_text(job, claim.rank, claim.call), claim.peer,
                         reason_text(job, claim));
    });
    if (claim.reason == StuckCall::Reason::absent) add_rank(claim.peer);
  }
  if (count > max_steps)
    steps.push_back(fmt::format("And so on, for {}.", counted(count - max_steps, "more step")));
  return steps;
}

std::vector<std::string> assumptions_of(const Job& job, const Proof& proof) {
  std::set<std::string_view> services;
  bool is_inferred = false;
  bool copies = false;
  bool has_stuck_threads = false;
  for (const StuckThread& claim : proof.threads) {
    if (claim.state == ThreadState::service)
      services.insert(
          service_of(thread_of(job, claim), *job.member(claim.rank)->process).value_or(""));
    is_inferred |= claim.state == ThreadState::in_call && claim.since == 0;
    const auto& wait = thread_of(job, claim).wait;
    copies |= wait && wait->detail == copy_to_host;
    has_stuck_threads |= proof.ranks.contains(claim.rank);
  }
  std::vector<std::string> assumptions{"no abort, peer's error or default timeout ends a call"};
  if (std::ranges::count(proof.calls, StuckCall::Reason::mismatch, &StuckCall::reason) > 0)
    assumptions.emplace_back("calls that disagree never finish");
  if (!services.empty())
    assumptions.push_back(fmt::format("the threads of {} make no call", fmt::join(services, ", ")));
  if (has_stuck_threads) assumptions.emplace_back("no native signal handler makes a call");
  if (copies) assumptions.emplace_back("memory that the CUDA runtime did not pin is pageable");
  if (is_inferred) assumptions.emplace_back("a thread waits for the calls that its stack suggests");
  if (proof.threads.empty())
    assumptions.emplace_back("each rank waits for the unfinished calls that were saved");
  return assumptions;
}

}  // namespace

std::optional<Proof> proof_in_words(const JobFacts& facts) {
  std::optional<Proof> proof = facts.graph.proof;
  if (!proof) return std::nullopt;
  proof->steps = steps_of(facts.job, *proof);
  proof->assumptions = assumptions_of(facts.job, *proof);
  return proof;
}

}  // namespace ddpdiag
