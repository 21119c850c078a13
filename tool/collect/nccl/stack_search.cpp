#include "tool/collect/nccl/stack_search.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "tool/collect/nccl/nccl_layout.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr Address searched_stack_bytes = 256 << 10;
constexpr std::size_t max_searched_threads = 16;
constexpr Address allocation_alignment = 16;
// In every release a communicator is larger than this.
constexpr Address least_communicator_size = 8 << 10;

struct WritableMemory {
  std::map<Address, Address> starts;  // Of the heap's and the stacks' mappings, by their ends.
  Address main_stack_end = 0;

  // Where the mapping starts that holds those bytes.
  [[nodiscard]] std::optional<Address> start_around(Address address, Address size) const {
    const auto found = starts.upper_bound(address);
    if (found == starts.end() || address < found->second || found->first - address < size)
      return std::nullopt;
    return found->second;
  }
};

WritableMemory writable_memory(std::string_view maps) {
  WritableMemory writable;
  for (const std::string_view line : tokens(maps, "\n")) {
    if (line.find(" rw-p ") == line.npos || line.find('/') != line.npos) continue;
    const auto end = leading_number<Address>(line.substr(line.find('-') + 1), 16);
    writable.starts[end] = leading_number<Address>(line, 16);
    if (line.ends_with("[stack]")) writable.main_stack_end = end;
  }
  return writable;
}

// glibc keeps its record of a thread, with the robust list, just above that thread's stack.
Address top_of_stack(const Process& process, const Thread& thread, const WritableMemory& writable) {
  if (thread.tid == process.pid) return writable.main_stack_end - sizeof(Address);
  Address robust_list = 0;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, thread.tid, &robust_list, &size) == 0 ? robust_list : 0;
}

std::vector<Address> words_below(Address top, const WritableMemory& writable,
                                 MemorySource& source) {
  const auto start = writable.start_around(top, sizeof(Address));
  if (!start) return {};
  std::vector<Address> words(std::min(top - *start, searched_stack_bytes) / sizeof(Address));
  const std::span bytes{reinterpret_cast<char*>(words.data()), words.size() * sizeof(Address)};
  if (!source.read(top - bytes.size(), bytes)) words.clear();
  return words;
}

// A thread that waits for its peers in NCCL's bootstrap spins.
bool may_use_communicator(const Process& process, const Thread& thread) {
  return thread.tid == process.pid || !is_asleep(thread) ||
         std::ranges::any_of(thread.python, is_user_frame);
}

}  // namespace

std::set<Address> communicators_on_stacks(const Process& process, std::string_view maps,
                                          const LoadedBinary& library, MemorySource& source) {
  const WritableMemory writable = writable_memory(maps);
  const auto returns_to_nccl = [&](Address word) {
    return word >= library.start && word < library.end;
  };
  std::set<Address> candidates;
  std::size_t searched = 0;
  for (const Thread& thread : process.threads) {
    if (!may_use_communicator(process, thread) || ++searched > max_searched_threads) continue;
    const auto words = words_below(top_of_stack(process, thread, writable), writable, source);
    if (std::ranges::none_of(words, returns_to_nccl)) continue;
    for (const Address word : words) {
      if (word != 0 && word % allocation_alignment == 0 &&
          writable.start_around(word, least_communicator_size)) {
        candidates.insert(word);
      }
    }
  }
  std::erase_if(candidates, [&](Address address) {
    std::uint64_t first = 0;
    return !source.read(address, {reinterpret_cast<char*>(&first), sizeof first}) ||
           first != nccl_magic;
  });
  return candidates;
}

}  // namespace ddpdiag
