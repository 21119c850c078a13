#include "tool/collect/native/thread_image.h"

#include <libunwind.h>

#include <cstring>

namespace ddpdiag {
namespace {

constexpr std::size_t max_stack_bytes = 256 << 10;  // Deeper frames are read from the target.
constexpr std::uint64_t red_zone = 128;

#if defined(__aarch64__)
constexpr int program_counter = UNW_AARCH64_PC;
#else
constexpr int program_counter = UNW_X86_64_RIP;
#endif

}  // namespace

std::optional<std::uint64_t> ThreadImage::word_at(std::uint64_t address) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = address - stack_address;
  if (offset >= stack.size() || stack.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, stack.data() + offset, sizeof word);
  return word;
}

ThreadImage copy_stack(Target& target, std::uint64_t address, std::size_t size) {
  ThreadImage image{.stack_address = address, .stack = std::vector<char>(size)};
  image.stack.resize(target.read_some(address, image.stack));
  return image;
}

std::optional<ThreadImage> image_of_sleeper(Target& target, int tid, const Meanwhile& meanwhile) {
  const std::optional<RestingThread> thread = target.at_rest(tid);
  if (!thread) return std::nullopt;
  ThreadImage image = copy_stack(target, thread->point.stack_pointer - red_zone, max_stack_bytes);
  image.registers = thread->registers;
  image.registers[UNW_TDEP_SP] = thread->point.stack_pointer;
  image.registers[program_counter] = thread->point.program_counter;
  meanwhile();
  // It may have run, and come back to the same sleep.
  if (target.is_live() && (image.stack.empty() || target.at_rest(tid) != thread))
    return std::nullopt;
  return image;
}

}  // namespace ddpdiag
