#include "tool/report/redacted_report.h"

#include "analyzers/diagnose.h"
#include "tool/bundle/redact.h"

namespace ddpdiag {
namespace {

// Where a job's first rank lies in the snapshots, which is the same in a copy of them.
std::pair<std::ptrdiff_t, std::ptrdiff_t> position_of(const JobDiagnosis& job,
                                                      std::span<const Snapshot> snapshots) {
  if (job.ranks.empty()) return {-1, -1};
  const RankProcess& first = job.ranks.front();
  return {first.snapshot - snapshots.data(), first.process - first.snapshot->processes.data()};
}

}  // namespace

RedactedReport::RedactedReport(const Report& report)
    : snapshots_{report.snapshots.begin(), report.snapshots.end()} {
  redact(snapshots_);
  diagnosis_ = diagnose(snapshots_);
  // `attach` puts the job that the user named on top.
  const auto top = position_of(report.diagnosis.job, report.snapshots);
  for (JobDiagnosis& other : diagnosis_.other_jobs) {
    if (position_of(diagnosis_.job, snapshots_) != top && position_of(other, snapshots_) == top) {
      std::swap(diagnosis_.job, other);
    }
  }
}

}  // namespace ddpdiag
