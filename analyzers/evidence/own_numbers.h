// What a stuck rank or DataLoader worker is working on, by the numbers in its own frames.
#pragma once

#include <map>
#include <string>

#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {

// A few at most: first the index that the dataset was asked for, then from the innermost frame
// outwards each function's arguments and the counters of its loops.
std::map<std::string, std::string> numbers_of(const Member& member, const Link& link);

}  // namespace ddpdiag
