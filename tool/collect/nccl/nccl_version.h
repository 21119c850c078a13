// The release of an NCCL library, which its file's name does not give.
#pragma once

#include <string>

namespace ddpdiag {

// "2.27.3", from the line that NCCL prints when it starts. Empty if the file has none.
std::string read_nccl_version(const std::string& path);

}  // namespace ddpdiag
