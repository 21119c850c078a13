// A copy of a thread's stack, which is unwound after the thread has gone on.
//
// No thread is ever stopped for it: the kernel cuts a large write short for a stop, and a program
// such as `python -u` then loses the rest.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "tool/collect/memory/target.h"

namespace ddpdiag {

struct ThreadImage {
  std::map<int, std::uint64_t> registers;  // The known ones, by libunwind's numbers.
  std::uint64_t stack_address = 0;
  std::vector<char> stack;

  [[nodiscard]] std::uint64_t stack_end() const { return stack_address + stack.size(); }
  // Nothing outside the copy.
  [[nodiscard]] std::optional<std::uint64_t> word_at(std::uint64_t address) const;
};

// Without registers. It is cut short where the mapping ends.
ThreadImage copy_stack(Target& target, std::uint64_t address, std::size_t size);

// Called while the thread is where its image shows it. What it reads is of the same moment.
using Meanwhile = std::function<void()>;

// Nothing for a thread that runs. Of a live one that does not, /proc shows only the stack pointer
// and the program counter.
std::optional<ThreadImage> image_of_sleeper(Target& target, int tid, const Meanwhile& meanwhile);

}  // namespace ddpdiag
