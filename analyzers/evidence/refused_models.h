// DDP's constructor raised because the ranks gave it different models.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct RefusedModels {
  RankSet like_first;  // The ranks that are known to have rank 0's model, and to have another.
  RankSet others;
  const Member* member = nullptr;  // One that raised.
  PythonException exception;
};

std::optional<RefusedModels> find_refused_models(const Job& job);

}  // namespace ddpdiag
