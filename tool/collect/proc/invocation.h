// How a process was started: its command line and the allow-listed part of its environment.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

using Environment = std::map<std::string, std::string>;

std::vector<std::string> read_command(int pid);

// As it was at exec: later changes are only in the process's memory.
Environment read_environment(int pid);

// From text in which each word or variable ends in a NUL.
std::vector<std::string> parse_command(std::string_view text);
Environment parse_environment(std::string_view text);

// The variable's value, or "".
std::string variable(const Environment& environment, const std::string& name);

}  // namespace ddpdiag
