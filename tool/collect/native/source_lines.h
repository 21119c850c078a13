// Files, lines and inlined calls from DWARF debug information.
#pragma once

#include <cstdint>

#include "analyzers/model/stack.h"

struct Dwarf;

namespace ddpdiag {

// Innermost first, with absolute paths; empty if the address is not described. The last frame is
// the function that was not inlined, and has no name: the symbol table knows it better.
Stack source_frames(Dwarf* dwarf, std::uint64_t address);

}  // namespace ddpdiag
