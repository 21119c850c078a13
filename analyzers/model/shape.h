// The tensor that a rank passed to a call, as its program sees it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

// Its sizes, or one number for all of its elements where only that is known. Empty if that is not
// known either. `group_size` turns an all_gather's output into one rank's input; 0 if unknown.
std::vector<std::int64_t> passed_shape(const Operation& op, int group_size);

// "[4, 6] x float32", "2,359,808 x float32", or whichever half of that is known.
std::string tensor_text(const Operation& op, int group_size);

// For comparing only what ranks must agree on.
inline Operation without_shape(Operation op) {
  op.shape = 0;
  return op;
}

}  // namespace ddpdiag
