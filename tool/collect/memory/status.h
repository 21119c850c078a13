// The numbers in a field of a /proc status file.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ddpdiag {

// Empty if there is no such field. "Uid" has four numbers, "NSpid" one for each nested namespace.
std::vector<std::uint64_t> status_numbers(std::string_view status, std::string_view field,
                                          int base = 10);

}  // namespace ddpdiag
