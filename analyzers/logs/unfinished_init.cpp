#include <fmt/core.h>

#include <algorithm>

#include "analyzers/explain/hosts.h"
#include "analyzers/logs/extractors.h"
#include "analyzers/model/sides.h"

namespace ddpdiag {

std::optional<Fact> fact_of_unfinished_init(const LoggedJob& log) {
  const auto group = std::ranges::find_if(log.job.groups, [](const Group& one) {
    return std::ranges::all_of(one.ends, [](const GroupEndpoint& end) {
      return end.member->trace().source == TraceSource::log &&
             end.communicator->state == CommunicatorState::creating &&
             end.communicator->collective_count == 0;
    });
  });
  if (group == log.job.groups.end()) return std::nullopt;
  Finding finding{Cause::rendezvous};
  for (const GroupEndpoint& end : group->ends) finding.victims.insert(end.rank());
  const RankSet missing = group->members.without(finding.victims);
  finding.summary =
      fmt::format("{} began to make an NCCL communicator of {} ranks, and none completed it.",
                  finding.victims.text(), group->size);
  // Half of a job is more likely a host whose log was left out.
  if (missing.size() == 1 || is_outnumbered(missing, finding.victims)) finding.culprits = missing;
  if (missing.empty() && std::ssize(group->ends) == group->size) {
    finding.hosts = hosts_of(log.job, finding.victims);
    finding.evidence.emplace_back("Every member began, so they do not reach each other.");
    finding.fix =
        "set NCCL_SOCKET_IFNAME on every host to an interface that reaches the others, and open "
        "the firewall between them. On one host, try NCCL_P2P_DISABLE=1.";
  } else {
    finding.evidence.push_back(fmt::format(
        "The log does not show {} begin, and NCCL waits for every member without a timeout.",
        missing.empty() ? "the other members" : missing.text()));
    finding.fix =
        "read the logs of the ranks that did not begin: they have failed, are busy elsewhere, or "
        "were never started. If they are in another file, give that too.";
  }
  finding.evidence.emplace_back("A log that was saved during start-up looks the same.");
  return logged_wait(finding, finding.culprits.empty() ? Strength::echo : Strength::hint,
                     point::start);
}

}  // namespace ddpdiag
