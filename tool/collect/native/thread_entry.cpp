#include "tool/collect/native/thread_entry.h"

#include <cxxabi.h>

#include <memory>

#include "tool/collect/native/address_space.h"

namespace ddpdiag {
namespace {

// In glibc's struct pthread, from its robust list: the few fields after the thread's keys. The
// first of them that points into a library is start_routine, and the next is its argument.
constexpr std::uint64_t after_keys = 816;
constexpr std::uint64_t fields_to_search = 12;
constexpr std::size_t max_type_name = 400;

std::uint64_t word_at(AddressSpace& memory, std::uint64_t address) {
  std::uint64_t word = 0;
  return memory.read(address, &word, sizeof word) ? word : 0;
}

// Every std::thread starts in one routine. The type of its argument names the code that it runs.
std::optional<Frame> std_thread_entry(AddressSpace& memory, std::uint64_t argument) {
  const std::uint64_t vtable = word_at(memory, argument);
  const Module* module = memory.module_at(vtable);
  if (module == nullptr) return std::nullopt;
  const std::uint64_t name_at = word_at(memory, word_at(memory, vtable - 8) + 8);
  std::string name;
  for (char letter = 0; name.size() < max_type_name &&
                        memory.read(name_at + name.size(), &letter, 1) && letter != '\0';) {
    name += letter;
  }
  if (name.starts_with('*')) name.erase(0, 1);  // A type that is local to its file.
  if (!name.starts_with("NSt6thread")) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> readable{
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free};
  return Frame{
      .file = module->first->path, .function = readable ? readable.get() : name, .native = true};
}

std::optional<Frame> read_entry(AddressSpace& memory, Address robust_list) {
  if (robust_list == 0) return std::nullopt;
  for (std::uint64_t index = 0; index < fields_to_search; ++index) {
    const std::uint64_t field = robust_list + after_keys + 8 * index;
    if (const Module* module = memory.module_at(word_at(memory, field))) {
      return std_thread_entry(memory, word_at(memory, field + 8))
          .value_or(Frame{.file = module->first->path, .native = true});
    }
  }
  return std::nullopt;
}

}  // namespace

void ThreadEntries::fill(Process& process, Target& target) {
  std::optional<AddressSpace> memory;
  std::map<int, Frame> living;
  for (Thread& thread : process.threads) {
    if (thread.tid == process.pid || !thread.python.empty()) continue;
    if (const auto known = by_tid_.find(thread.tid); known != by_tid_.end()) {
      thread.entry = known->second;
    } else {
      thread.entry =
          read_entry(memory ? *memory : memory.emplace(target), target.robust_list(thread.tid));
    }
    if (thread.entry) living.emplace(thread.tid, *thread.entry);
  }
  by_tid_ = std::move(living);
}

}  // namespace ddpdiag
