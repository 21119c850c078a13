#include "tool/collect/nccl/stack_search.h"

#include <algorithm>

#include "tool/collect/native/writable_memory.h"
#include "tool/collect/nccl/nccl_layout.h"

namespace ddpdiag {
namespace {

constexpr Address searched_stack_bytes = 256 << 10;
constexpr std::size_t max_searched_threads = 16;
constexpr Address allocation_alignment = 16;
// In every release a communicator is larger than this.
constexpr Address least_communicator_size = 8 << 10;

std::vector<Address> words_in(AddressRange stack, MemorySource& source) {
  std::vector<Address> words(stack.size() / sizeof(Address));
  const std::span bytes{reinterpret_cast<char*>(words.data()), words.size() * sizeof(Address)};
  if (!source.read(stack.start, bytes)) words.clear();
  return words;
}

// A thread that waits for its peers in NCCL's bootstrap spins.
bool may_use_communicator(const Process& process, const Thread& thread) {
  return thread.tid == process.pid || !is_asleep(thread) ||
         std::ranges::any_of(thread.python, is_user_frame);
}

}  // namespace

std::set<Address> communicators_on_stacks(const Process& process, Target& target,
                                          const Mapping& library) {
  const WritableMemory writable{target};
  const auto returns_to_nccl = [&](Address word) {
    return word >= library.start && word < library.end;
  };
  std::set<Address> candidates;
  std::size_t searched = 0;
  for (const Thread& thread : process.threads) {
    if (!may_use_communicator(process, thread) || ++searched > max_searched_threads) continue;
    const auto words =
        words_in(writable.stack_of(process, thread.tid, searched_stack_bytes), target);
    if (std::ranges::none_of(words, returns_to_nccl)) continue;
    for (const Address word : words) {
      if (word != 0 && word % allocation_alignment == 0 &&
          writable.holds(word, least_communicator_size)) {
        candidates.insert(word);
      }
    }
  }
  std::erase_if(candidates, [&](Address address) {
    std::uint64_t first = 0;
    return !target.read(address, {reinterpret_cast<char*>(&first), sizeof first}) ||
           first != nccl_magic;
  });
  return candidates;
}

}  // namespace ddpdiag
