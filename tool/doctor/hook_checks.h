// Which of the shim's hooks bind in a PyTorch. Many hooks are alternatives for different releases,
// so the answer is by what they record.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tool/doctor/check.h"

namespace ddpdiag {

using SymbolNames = std::set<std::string>;

SymbolNames exported_functions(const std::string& path);

// A hook binds if a library defines its exact name, which in C++ includes the parameters.
std::vector<Check> check_hooks(const SymbolNames& hooks, const SymbolNames& defined);

}  // namespace ddpdiag
