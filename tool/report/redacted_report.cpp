#include "tool/report/redacted_report.h"

#include "analyzers/diagnose.h"
#include "tool/bundle/redact.h"

namespace ddpdiag {
namespace {

// It is the same in a copy of the snapshots.
auto position_of(const RankProcess& rank, std::span<const Snapshot> snapshots) {
  return std::pair{rank.snapshot - snapshots.data(),
                   rank.process - rank.snapshot->processes.data()};
}

}  // namespace

RedactedReport::RedactedReport(const Report& report)
    : snapshots_{report.snapshots.begin(), report.snapshots.end()} {
  redact(snapshots_);
  // The same job stays on top.
  const std::vector<RankProcess>& top = report.diagnosis.job.ranks;
  diagnosis_ = diagnose(snapshots_, [&](const RankProcess& rank) {
    return !top.empty() && position_of(rank, snapshots_) == position_of(top[0], report.snapshots);
  });
}

}  // namespace ddpdiag
