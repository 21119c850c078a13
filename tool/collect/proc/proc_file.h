// Small readers and parsers for /proc. A process may vanish at any moment, so failure is "empty".
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/numbers.h"

namespace ddpdiag {

// "/proc/PID/name".
std::string proc_path(int pid, std::string_view name);
// "/proc/PID/task/TID/name".
std::string task_path(int pid, int tid, std::string_view name);

std::string read_or_empty(const std::string& path);
// One of a thread's short files. A host may have tens of thousands, so this makes few system calls.
std::string read_task_file(int pid, int tid, std::string_view name);
std::string link_target(const std::string& path);
// The entries of a folder whose names are numbers, in rising order.
std::vector<int> numbered_entries(const std::string& folder);

// The inode of the process's namespace of that kind ("pid", "net"); 0 if access is denied.
std::uint64_t namespace_of(int pid, std::string_view kind);
// The id that a process or thread has in its own PID namespace.
int inner_id(int pid, int tid);

// The parts between any of the separators, without empty ones.
std::vector<std::string_view> tokens(std::string_view text, std::string_view separators = " \t\n");
// The rest of the line that starts with `key`, without leading blanks.
std::string_view value_after(std::string_view text, std::string_view key);

// 123 for the link "socket:[123]" and the kind "socket"; 0 for a link of another kind.
std::uint64_t inode_in_link(std::string_view link, std::string_view kind);

}  // namespace ddpdiag
