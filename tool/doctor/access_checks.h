// Tries what `run` and `attach` need, on a process made for the purpose.
#pragma once

#include <vector>

#include "tool/doctor/check.h"

namespace ddpdiag {

std::vector<Check> check_access();

}  // namespace ddpdiag
