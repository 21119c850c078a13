// Where the shim is, and how it is preloaded.
#pragma once

#include <string>
#include <string_view>

namespace ddpdiag {

inline constexpr std::string_view shim_name = "libddpdiag.so";

// Beside this program, as in a build folder, or in ../lib/ddpdiag. Throws Error.
std::string find_shim();

// The value of LD_PRELOAD: the shim first, then what the user had. The loader splits that variable
// at spaces and colons, so a path with either is given through a link in `private_folder`.
std::string preload_list(const std::string& shim, const std::string& private_folder,
                         const char* users_list);

}  // namespace ddpdiag
