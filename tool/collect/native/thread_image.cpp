#include "tool/collect/native/thread_image.h"

#include <libunwind.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/sleep_point.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_stack_bytes = 256 << 10;  // Deeper frames are read from live memory.
constexpr std::uint64_t red_zone = 128;

#if defined(__aarch64__)
constexpr int program_counter = UNW_AARCH64_PC;
#else
constexpr int program_counter = UNW_X86_64_RIP;
#endif

std::optional<SleepPoint> sleep_point(int pid, int tid) {
  return parse_sleep_point(read_or_empty(task_path(pid, tid, "syscall")));
}

}  // namespace

std::optional<std::uint64_t> ThreadImage::word_at(std::uint64_t address) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = address - stack_address;
  if (offset >= stack.size() || stack.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, stack.data() + offset, sizeof word);
  return word;
}

ThreadImage copy_stack(int pid, std::uint64_t address, std::size_t size) {
  ThreadImage image{.stack_address = address, .stack = std::vector<char>(size)};
  const iovec local{image.stack.data(), size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  image.stack.resize(std::max<ssize_t>(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0));
  return image;
}

int refusal_of_copies(int pid) {
  return copy_stack(pid, 0, 1).stack.empty() && errno != EFAULT && errno != ESRCH ? errno : 0;
}

std::optional<ThreadImage> image_of_sleeper(int pid, int tid, const Meanwhile& meanwhile) {
  const std::uint64_t sleeps = times_slept(pid, tid);
  const auto point = sleep_point(pid, tid);
  if (!point) return std::nullopt;
  ThreadImage image = copy_stack(pid, point->stack_pointer - red_zone, max_stack_bytes);
  image.registers = {{UNW_TDEP_SP, point->stack_pointer},
                     {program_counter, point->program_counter}};
  meanwhile();
  // It may have run, and come back to the same sleep.
  if (image.stack.empty() || sleep_point(pid, tid) != point || times_slept(pid, tid) != sleeps)
    return std::nullopt;
  return image;
}

}  // namespace ddpdiag
