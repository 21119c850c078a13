// Shares work among the cores.
#pragma once

#include <cstddef>
#include <functional>

namespace ddpdiag {

// The cores that we may use, up to 8: a job may be running on the others.
std::size_t usable_cores();

// Calls `work` once with each number below `count`, on up to `threads` threads of which the
// caller's is one. When all are done, it throws what one of them threw.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 std::size_t threads = usable_cores());

}  // namespace ddpdiag
