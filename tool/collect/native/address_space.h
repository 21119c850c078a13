// The libraries that a process has mapped, and their unwind tables in its memory. Reading those
// from memory also serves the vDSO, and libraries that were replaced on disk.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tool/collect/memory/target.h"

namespace ddpdiag {

struct Module {
  const Mapping* first = nullptr;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t bias = 0;          // Added to the addresses in the file.
  std::uint64_t unwind_index = 0;  // The address of .eh_frame_hdr, or 0.
};

class AddressSpace {
 public:
  explicit AddressSpace(Target& target);

  // Null outside any ELF file.
  const Module* module_at(std::uint64_t address);

  // Keeps the pages that it has read.
  bool read(std::uint64_t address, void* into, std::size_t size);

 private:
  struct Mapped {
    Module module;
    std::optional<bool> is_elf;  // Unknown until its headers are read.
  };
  bool read_headers(Module& module);

  Target& target_;
  std::map<std::uint64_t, Mapped> modules_;  // By start.
  std::unordered_map<std::uint64_t, std::vector<char>> pages_;
};

}  // namespace ddpdiag
