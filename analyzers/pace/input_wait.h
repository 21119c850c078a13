// Time that every rank loses waiting for its data.
#pragma once

#include <optional>

#include "analyzers/pace/wait_history.h"

namespace ddpdiag {

// The share of it, by sampled stacks. Nothing if it is too little, or some rank was not sampled.
std::optional<double> input_wait_of(const TiedRanks& ranks);

}  // namespace ddpdiag
