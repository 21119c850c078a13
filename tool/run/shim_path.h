// Where the shim is, and how it is preloaded.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ddpdiag {

inline constexpr std::string_view shim_name = "libddpdiag.so";

// Beside this program, as in a build folder, or in ../lib/ddpdiag. Throws Error.
std::string find_shim();

// What a command's environment needs for its rings to go to the folder. LD_PRELOAD has the shim
// first, then what the user had. Throws Error.
std::map<std::string, std::string> recording_variables(const std::string& ring_folder);

}  // namespace ddpdiag
