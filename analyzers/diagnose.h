// The whole analysis: snapshots -> jobs -> aligned sequences -> wait-for graph -> findings.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Snapshots are not atomic, so no deadlock is called proven before the job was idle this long.
inline constexpr Seconds deadlock_idle = 1.5;

Diagnosis diagnose(std::span<const Snapshot> snapshots);

}  // namespace ddpdiag
