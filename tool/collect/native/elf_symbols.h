// The functions that an ELF file defines.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct Elf;

namespace ddpdiag {

using ElfHandle = std::unique_ptr<Elf, int (*)(Elf*)>;

// Null unless `path` is a regular ELF file.
ElfHandle open_elf(const std::string& path);

struct ElfFunction {
  std::uint64_t start;
  std::uint64_t size;
  const char* name;  // Points into the open file.
};

enum class SymbolTable : bool { exported, full };

// A stripped file has no full table.
std::vector<ElfFunction> functions_of(Elf* elf, SymbolTable table);

// "c10d::Work::wait" for a mangled name: without parameters, which would fill the line.
std::string readable_name(const char* symbol);

}  // namespace ddpdiag
