// The symbols that an ELF file defines.
#pragma once

#include <elf.h>

#include <cstdint>
#include <memory>
#include <span>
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

// Points into the open file.
struct ElfSymbols {
  std::span<const Elf64_Sym> symbols;
  std::span<const char> names;

  // libtorch has half a million symbols and 80 MB of names, so look at a name last.
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const {
    return symbol.st_name < names.size() ? &names[symbol.st_name] : "";
  }
};

// A stripped file has no full table.
ElfSymbols symbols_of(Elf* elf, SymbolTable table);

std::vector<ElfFunction> functions_of(Elf* elf, SymbolTable table);

// "c10d::Work::wait" for a mangled name: without parameters, which would fill the line.
std::string readable_name(const char* symbol);

}  // namespace ddpdiag
