// A rank is stopped by a signal, a tracer or a frozen cgroup.
#include "analyzers/causes/causes.h"
#include "analyzers/explain/awaited_rank.h"

namespace ddpdiag {

Explanation rank_stopped(const JobFacts& facts) {
  const auto awaited_ranks = find_awaited_ranks(facts, Doing::stopped);
  if (awaited_ranks.empty()) return std::nullopt;
  Finding finding = awaited_rank_finding(Cause::rank_stopped, facts, awaited_ranks);
  const Process& process = *awaited_ranks.front().member->process;
  std::string how = "by a signal";
  finding.fix = fmt::format(
      "continue it with `kill -CONT {}`, and find what stopped it: Ctrl-Z, a scheduler, or reading "
      "the terminal from the background.",
      process.pid);
  if (process.state == RunState::traced) {
    how = fmt::format("by a tracer (process {})", process.tracer_pid);
    finding.fix = "let the debugger continue, or detach it.";
  } else if (process.state == RunState::frozen) {
    how = "in a frozen cgroup";
    finding.fix = "resume the container or the suspended job.";
  }
  finding.summary = fmt::format("{} {} stopped {}{}.", finding.culprits.text(),
                                finding.culprits.verb("is", "are"), how,
                                while_others_wait(facts, finding.culprits));
  return Fact{finding, Strength::recorded, at(point::now, finding.culprits), Effect::symptom};
}

}  // namespace ddpdiag
