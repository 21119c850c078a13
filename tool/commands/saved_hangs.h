// A deadlock is saved moments after it forms, long before it would count as a stall. If today's
// proof needs what the saving release did not record, the job must not turn healthy.
#pragma once

#include <span>
#include <string>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Diagnoses the snapshots, and lowers their stall time if that brings back a hang. `verdicts` has
// the one that each bundle was saved with, or an empty one where its release stored none.
Diagnosis diagnose_saved(std::span<Snapshot> snapshots, std::span<const std::string> verdicts);

}  // namespace ddpdiag
