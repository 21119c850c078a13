#include "analyzers/explain/hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/model/words.h"

namespace ddpdiag {

std::vector<std::string> hosts_of(const Job& job, const RankSet& ranks) {
  std::vector<std::string> hosts;
  std::set<std::string_view> known{""};
  for (const Rank rank : ranks) {
    const Member* member = job.member(rank);
    if (member != nullptr && known.insert(member->host()).second) hosts.push_back(member->host());
  }
  return hosts;
}

std::vector<std::string> names_of(const std::vector<const Snapshot*>& hosts) {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const Snapshot* snapshot : hosts) names.push_back(snapshot->host);
  return names;
}

void add_hosts(Finding& finding, const Job& job) {
  if (!finding.hosts.empty()) return;
  finding.hosts = hosts_of(job, finding.culprits);
  const auto names_host = [&](const std::string& sentence) {
    return finding.hosts.size() == 1 &&
           sentence.find(" on " + finding.hosts[0]) != std::string::npos;
  };
  if (finding.hosts.empty() || !job.spans_hosts() ||
      std::ranges::any_of(finding.evidence, names_host))
    return;
  const RankSet seen = finding.culprits.without(job.unseen_ranks());
  const Member& first = *job.member(seen.front());
  const bool has_pid = seen.size() == 1 && first.process->pid > 0;
  finding.evidence.push_back(fmt::format(
      "{} {} {}on {}.", capitalised(seen.text()),
      first.is_gone() ? "ran" : seen.verb("runs", "run"),
      has_pid ? fmt::format("as process {} ", first.process->pid) : "", listed(finding.hosts)));
}

std::vector<std::string> silent_host_notes(std::span<const Snapshot> snapshots) {
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const Snapshot& snapshot : snapshots) {
    if (!snapshot.out_of_reach.empty()) by_reason[snapshot.out_of_reach].push_back(snapshot.host);
  }
  std::vector<std::string> notes;
  notes.reserve(by_reason.size());
  for (const auto& [reason, hosts] : by_reason) {
    notes.push_back(fmt::format("Nothing was seen of {}: {}.", listed(hosts), reason));
  }
  return notes;
}

}  // namespace ddpdiag
