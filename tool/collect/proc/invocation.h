// How a process was started: its command line and the allow-listed part of its environment.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace ddpdiag {

using Environment = std::map<std::string, std::string>;

std::vector<std::string> read_command(int pid);

// As it was at exec: later changes are only in the process's memory.
Environment read_environment(int pid);

// The variable's value, or "".
std::string variable(const Environment& environment, const std::string& name);

}  // namespace ddpdiag
