// What the texts of PyTorch's exceptions mean.
#pragma once

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// An error that a rank gets because of another: a lost connection, a timeout, a launcher's signal.
bool is_secondary(const PythonException& exception);

// DDP's forward refuses to go on after a backward that left buckets unreduced.
bool reports_unreduced_buckets(const PythonException& exception);

// DDP's constructor found that the ranks' models have different numbers of parameters.
bool reports_parameter_count(const PythonException& exception);

// DDP's constructor compares the ranks' models, and raises where it finds one that differs from the
// rank's own. Returns the lowest rank with such a model.
std::optional<Rank> rank_with_other_model(const PythonException& exception);

}  // namespace ddpdiag
