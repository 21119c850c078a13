// After a rank has died, its launcher gets time to fail or restart the job before a hang is told.
#pragma once

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// torchrun and mp.spawn give a signalled rank 30 s to end.
inline constexpr Seconds time_to_end_ranks = 40;

bool launcher_may_act(const JobDiagnosis& job);

}  // namespace ddpdiag
