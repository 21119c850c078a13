// `ddpdiag env`: prints the shell commands that make a job script record without `run`.
#pragma once

namespace ddpdiag {

// Returns the exit status. Throws Error.
int env_command();

}  // namespace ddpdiag
