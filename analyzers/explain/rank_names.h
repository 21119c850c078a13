// Names ranks by their place in the mesh, or by what they have in common.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Fills Row::shared, and adds the same to where the summary first names the culprits: "pp=1 dp=0
// tp=1" for one rank; for several "stage 1", "in stage 1" if they are only part of it, or "host
// gpu07".
void name_ranks(Finding& finding, const Job& job);

}  // namespace ddpdiag
