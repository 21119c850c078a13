// The whole analysis: snapshots -> jobs -> aligned sequences -> wait-for graph -> findings.
#pragma once

#include <functional>
#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Snapshots are not atomic, so no deadlock is called proven before the job was idle this long.
inline constexpr Seconds deadlock_idle = 1.5;

using RankFilter = std::function<bool(const RankProcess&)>;

// A job that has a wanted rank is put on top, whatever happened to the others.
Diagnosis diagnose(std::span<const Snapshot> snapshots, const RankFilter& is_wanted = {});

}  // namespace ddpdiag
