// Finds damage in a ring, by its checks and by what it says twice. Whatever a process may leave
// when it is stopped or killed in the middle of a record is no damage.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "inject/shared/ring_format.h"

namespace ddpdiag {

// A clause on the first damage found. The ring must not be changing. `size` is that of its file.
std::optional<std::string_view> find_damage(const ring::File& file, std::size_t size);

// The same for a file that may be written meanwhile. Damage counts only if three readings show it,
// with no call between them.
std::optional<std::string_view> find_lasting_damage(int fd);

// A copy that was made while the job moved holds calls that its header does not count yet.
void count_later_calls(int fd);

}  // namespace ddpdiag
