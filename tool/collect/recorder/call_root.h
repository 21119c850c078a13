// PyTorch's recorder does not keep a collective's root, though roots that differ hang a job. For a
// rank's last call it can still be had: from the arguments of torch.distributed's frame or, once a
// GPU has let that return, from the number or variable that the caller's line names.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// What follows `src=` or `dst=`, or else the second argument, if it is one name or number.
std::optional<std::string> root_argument(std::string_view line);

// The variable's value in the live frame that runs the same function as `caller`.
using ReadVariable =
    std::function<std::optional<std::int64_t>(const Frame& caller, std::string_view name)>;

void recover_last_root(Process& process, const ReadVariable& read_variable);

}  // namespace ddpdiag
