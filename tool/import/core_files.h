// Tells core files by their first bytes, and makes each readable at any offset. What they hold is
// read by collect/cores.h.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tool/system/core_file.h"

namespace ddpdiag {

// Also one that is compressed.
bool starts_like_core(std::string_view start);

// A plain file is used where it is. Any other is unpacked, piece by piece, to a temporary file that
// has no name and that only we can read. `source` is -1 if the bytes are not those of a file.
// Throws Error.
CoreFile open_core(const std::string& name, int source,
                   const std::function<std::string_view()>& next_piece);

}  // namespace ddpdiag
