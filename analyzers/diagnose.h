// The whole analysis: snapshots -> jobs -> evidence -> facts -> findings.
#pragma once

#include <functional>
#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

using RankFilter = std::function<bool(const RankProcess&)>;

// A job that has a wanted rank is put on top, whatever happened to the others.
Diagnosis diagnose(std::span<const Snapshot> snapshots, const RankFilter& is_wanted = {});

}  // namespace ddpdiag
