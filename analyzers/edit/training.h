// Whether the calls that a rank lacks are a step of its training.
#pragma once

#include "analyzers/edit/departure.h"

namespace ddpdiag {

// Some of those calls of the rank's were made in backward().
bool has_backward(const Move& move, std::span<const Step> steps);

// The loops that the lacker has left are those in which the job trains.
bool is_training_loop(const Move& maker, const Move& lacker, const std::vector<Frame>& loops);

}  // namespace ddpdiag
