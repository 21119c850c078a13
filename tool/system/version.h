#pragma once

namespace ddpdiag {

// The release, and the commit if the build knew it: "0.3.0+g1a2b3c4".
extern const char* const build_version;

}  // namespace ddpdiag
