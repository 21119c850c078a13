// The name of a cause is looked up from the edit, last.
#pragma once

#include "analyzers/edit/edit.h"

namespace ddpdiag {

// Nothing if the edit is no cause by itself, as when a few ranks have simply left the job.
std::optional<Cause> cause_of(const Edit& edit, const Divergence& divergence);

}  // namespace ddpdiag
