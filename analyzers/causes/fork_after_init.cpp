// A child forked after NCCL, CUDA or Gloo started uses them, or is stuck on a lock or a thread pool
// that it inherited. A fork alone is normal.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/finding_parts.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/forks.h"

namespace ddpdiag {
namespace {

constexpr const char* use_spawn =
    "start the child with the \"spawn\" or \"forkserver\" method (for a DataLoader, "
    "multiprocessing_context=\"spawn\")";

struct Case {
  const Member* member;
  ForkTrouble trouble;
};

std::vector<Case> find_cases(const JobFacts& facts) {
  std::vector<Case> cases;
  for (const Failure& failure : facts.failures) {
    if (auto trouble = fork_that_failed(*failure.member, failure.exception))
      cases.push_back({failure.member, *trouble});
  }
  for (const Member* member : facts.awaited_ranks) {
    if (auto trouble = fork_that_hangs(*member)) cases.push_back({member, *trouble});
  }
  return cases;
}

void add_fork(Finding& finding, const Member& member, const Process& child) {
  const auto& forks = member.trace().forks;
  const auto fork = std::ranges::find(forks, child.pid, &Fork::child_pid);
  // The child's own stack goes on into the frames that its parent had at the fork.
  const Stack inherited =
      child.threads.empty() ? Stack{} : split_at_fork(child.threads.front().python).inherited;
  const Stack& site = fork != forks.end() ? member.trace().site(fork->site) : inherited;

  std::string live;
  for (const std::string& library : fork != forks.end() ? fork->live : std::vector<std::string>{}) {
    live += (live.empty() ? ", after " : " and ") + library;
  }
  finding.evidence.push_back(fmt::format("Rank {} forked process {} at {}{}.", member.rank,
                                         child.pid, place_of(site),
                                         live.empty() ? "" : live + " had started"));
  add_lines(finding, member, site);
}

}  // namespace

Explanation fork_after_init(const JobFacts& facts) {
  const std::vector<Case> cases = find_cases(facts);
  if (cases.empty()) return std::nullopt;
  const auto& [member, trouble] = cases.front();
  Finding finding{Cause::fork_after_init,
                  ranks_like_first(cases, [](const Case& one) { return one.trouble.kind; })};
  const auto deed = [](const Case& one) {
    return one.trouble.function + place_of(one.trouble.site);
  };
  const std::string who = fmt::format("a child forked by {}", ranks_like_first(cases, deed).text());
  const std::string place = place_of(trouble.site);
  add_lines(finding, *member, trouble.site, 2, fmt::format("a child of rank {}", member->rank));
  if (trouble.child != nullptr) add_fork(finding, *member, *trouble.child);

  switch (trouble.kind) {
    case ForkTrouble::Kind::uses_group:
      finding.summary = fmt::format("{} called {} at {} on a group that it inherited.", who,
                                    trouble.function, place);
      finding.evidence.emplace_back(
          "The threads that run a group's calls do not exist in a forked child, so the call can "
          "never finish.");
      finding.fix =
          "make no torch.distributed call in a Dataset or another forked worker: move it to the "
          "rank's own process.";
      break;
    case ForkTrouble::Kind::uses_cuda:
      finding.summary =
          fmt::format("{} used CUDA at {}, which does not survive a fork.", who, place);
      if (!trouble.function.empty())
        finding.evidence.push_back(fmt::format("Its call to {} failed.", trouble.function));
      if (trouble.child == nullptr)
        finding.evidence.emplace_back(
            "PyTorch refused to initialise CUDA again in a forked process.");
      finding.fix = fmt::format(
          "keep CUDA tensors and torch.distributed calls out of the child, or {}.", use_spawn);
      break;
    case ForkTrouble::Kind::inherited_lock:
      finding.summary =
          fmt::format("{} is stuck at {} on a lock or thread pool that it inherited.", who, place);
      finding.evidence.emplace_back(
          "It waits without a timeout on a lock private to its process, and has no other thread "
          "that could "
          "release it. A fork copies a held lock, but not the thread that holds it.");
      finding.fix = fmt::format("{}, or make the lock or pool anew in the child (worker_init_fn).",
                                use_spawn);
      break;
  }
  add_waiters(finding, facts);
  return Fact{finding, Strength::recorded, before_waits(facts, finding.culprits)};
}

}  // namespace ddpdiag
