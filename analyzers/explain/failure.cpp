#include "analyzers/explain/failure.h"

#include <algorithm>

#include "analyzers/program/traceback.h"

namespace ddpdiag {

void add_aftermath(Finding& finding, const JobFacts& facts) {
  add_waiters(finding, facts);
  RankSet followers;
  for (const Member& member : facts.job.members) {
    if (member.ended_badly() && !finding.culprits.contains(member.rank))
      followers.insert(member.rank);
  }
  finding.victims.insert(followers);
  if (followers.empty()) return;
  const Member& follower = *facts.job.member(followers.front());
  const auto exception = last_exception(follower.process->printed);
  finding.evidence.push_back(fmt::format(
      "{} ended after {}{}", capitalised(followers.text()), finding.culprits.verb("it", "them"),
      exception ? fmt::format(", rank {} with {}", follower.rank, describe(*exception)) : "."));

  const Process* launcher = find_process(*follower.snapshot, follower.process->parent_pid);
  const auto blamed = launcher != nullptr ? launcher->printed.blamed_rank : std::nullopt;
  if (blamed && followers.contains(*blamed)) {
    finding.evidence.push_back(fmt::format(
        "The launcher's summary names rank {} as the root cause, but it is a victim.", *blamed));
  }
}

std::vector<std::string> kernel_lines(const Member& member, std::string_view words) {
  std::vector<std::string> lines;
  std::ranges::copy_if(
      member.snapshot->kernel_log, std::back_inserter(lines),
      [&](const std::string& line) { return line.find(words) != std::string::npos; });
  return lines;
}

}  // namespace ddpdiag
