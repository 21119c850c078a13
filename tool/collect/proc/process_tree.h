// The processes of this host and their parents.
#pragma once

#include <vector>

namespace ddpdiag {

// The living processes below `pid`, at any depth.
std::vector<int> descendants_of(int pid);

}  // namespace ddpdiag
