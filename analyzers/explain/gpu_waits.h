// Waits that NCCL or CUDA impose, and that the program's text does not show.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// Says what they are. Where one of them makes the hang, its remedy becomes the fix.
void add_gpu_waits(Finding& finding, const JobFacts& facts);

}  // namespace ddpdiag
