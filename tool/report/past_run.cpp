#include "tool/report/past_run.h"

#include <algorithm>
#include <array>
#include <set>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// Reports of earlier releases have no origin, so their cause must tell.
bool could_come_from_host(Cause cause) {
  constexpr std::array causes{Cause::rank_blocked, Cause::rank_busy,      Cause::rank_exited,
                              Cause::rank_killed,  Cause::rank_absent,    Cause::rendezvous,
                              Cause::device_error, Cause::transport_stall};
  return std::ranges::count(causes, cause) > 0;
}

std::vector<std::string> hosts_to_look_at(const JobDiagnosis& job, const auto& trouble) {
  std::set<std::string> hosts{trouble.hosts.begin(), trouble.hosts.end()};
  for (const RankProcess& rank : job.ranks) {
    if (trouble.hosts.empty() && trouble.culprits.contains(rank.rank))
      hosts.insert(rank.snapshot->host);
  }
  hosts.erase("");
  return {hosts.begin(), hosts.end()};
}

void take_finding(const JobDiagnosis& job, PastRun& run) {
  const Finding& finding = job.root_cause();
  run.has_finding = true;
  run.cause = name_of(finding.cause);
  run.origin = finding.origin;
  run.culprits = finding.culprits;
  run.hosts = hosts_to_look_at(job, finding);
  run.bad_hosts = finding.bad_hosts;
  run.bad_gpus = finding.bad_gpus;
  const bool is_open = run.origin == FaultOrigin::unknown && could_come_from_host(finding.cause);
  run.blamed_hosts = is_open ? run.hosts : run.bad_hosts;
}

void take_slowdown(const JobDiagnosis& job, PastRun& run) {
  const Slowdown& slowdown = job.pace.slowdowns.front();
  run.cause = name_of(slowdown.cause);
  run.culprits = slowdown.culprits;
  run.hosts = hosts_to_look_at(job, slowdown);
  if (slowdown.cause == SlowCause::slow_rank) run.blamed_hosts = run.hosts;
}

}  // namespace

PastRun past_run_of(std::string path, const Report& report) {
  const JobDiagnosis& job = report.diagnosis.job;
  PastRun run{.path = std::move(path),
              .start = origin_of(report),
              .verdict = job.verdict,
              .world_size = std::max(job.world_size, static_cast<int>(job.ranks.size()))};
  if (!job.findings.empty()) {
    take_finding(job, run);
  } else if (!job.pace.slowdowns.empty()) {
    take_slowdown(job, run);
  }
  for (const RankProcess& rank : job.ranks) ++run.ranks_by_host[rank.snapshot->host];
  for (const std::string& host : run.blamed_hosts) run.ranks_by_host.try_emplace(host);
  run.ranks_by_host.erase("");
  return run;
}

}  // namespace ddpdiag
