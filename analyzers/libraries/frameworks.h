// Fixes in the terms of the training frameworks.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// If a known framework made the call at one of the stacks.
std::optional<std::string_view> frameworks_fix(Cause cause, std::span<const Stack* const> stacks);

}  // namespace ddpdiag
