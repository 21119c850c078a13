#include "tool/collect/native/address_space.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace ddpdiag {
namespace {

constexpr std::uint64_t page_size = 4096;
constexpr std::size_t max_pages = 8192;

}  // namespace

AddressSpace::AddressSpace(Target& target) : target_{target} {
  Module* current = nullptr;
  for (const Mapping& mapping : target.mappings()) {
    const std::string& path = mapping.path;
    if (path.empty() || (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"))) continue;
    const bool from_start = mapping.file_offset == 0;
    const bool continues = current != nullptr && current->first->path == path &&
                           (!from_start || current->end == mapping.start);
    if (!continues && !from_start) continue;
    if (!continues) {
      current = &modules_[mapping.start].module;
      *current = {.first = &mapping, .start = mapping.start};
    }
    current->end = mapping.end;
  }
}

bool AddressSpace::read_headers(Module& module) {
  Elf64_Ehdr header{};
  if (!read(module.start, &header, sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return false;
  }
  std::optional<std::uint64_t> bias;
  std::uint64_t unwind_index = 0;
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    if (!read(module.start + header.e_phoff + index * sizeof segment, &segment, sizeof segment)) {
      return false;
    }
    if (segment.p_type == PT_LOAD && !bias) {
      bias = module.start - (segment.p_vaddr - segment.p_offset);
    }
    if (segment.p_type == PT_GNU_EH_FRAME) unwind_index = segment.p_vaddr;
  }
  module.bias = bias.value_or(0);
  module.unwind_index = unwind_index == 0 ? 0 : module.bias + unwind_index;
  return bias.has_value();
}

const Module* AddressSpace::module_at(std::uint64_t address) {
  const auto after = modules_.upper_bound(address);
  if (after == modules_.begin()) return nullptr;
  Mapped& mapped = std::prev(after)->second;
  if (address >= mapped.module.end) return nullptr;
  if (!mapped.is_elf) mapped.is_elf = read_headers(mapped.module);
  return *mapped.is_elf ? &mapped.module : nullptr;
}

bool AddressSpace::read(std::uint64_t address, void* into, std::size_t size) {
  if (pages_.size() > max_pages) pages_.clear();
  for (char* next = static_cast<char*>(into); size > 0;) {
    const std::uint64_t offset = address % page_size;
    const auto [entry, added] = pages_.try_emplace(address - offset, page_size);
    std::vector<char>& page = entry->second;
    if (added && !target_.read(entry->first, page)) page = {};
    if (page.empty()) return false;
    const std::size_t part = std::min(size, page_size - offset);
    next = std::copy_n(page.data() + offset, part, next);
    address += part;
    size -= part;
  }
  return true;
}

}  // namespace ddpdiag
