#include "tool/collect/memory/symbol_finder.h"

#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>

#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {
namespace {

// The address, as the file counts them, at which the binary's executable mapping starts.
std::optional<Address> mapping_address(Elf* elf, const Mapping& binary) {
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        binary.file_offset < segment.p_offset + segment.p_filesz) {
      return segment.p_vaddr - segment.p_offset + binary.file_offset;
    }
  }
  return std::nullopt;
}

bool is_zero_filled(Elf* elf, std::size_t section) {
  GElf_Shdr header;
  return gelf_getshdr(elf_getscn(elf, section), &header) != nullptr && header.sh_type == SHT_NOBITS;
}

bool is_candidate(Elf* elf, const GElf_Sym& symbol, SymbolKind kind) {
  constexpr std::size_t pointer_size = 8;
  constexpr std::size_t hash_map_size = 56;
  if (symbol.st_shndx == SHN_UNDEF) return false;
  if (kind == SymbolKind::exported) return true;
  return GELF_ST_TYPE(symbol.st_info) == STT_OBJECT &&
         (kind == SymbolKind::variable ||
          ((symbol.st_size == pointer_size || symbol.st_size == hash_map_size) &&
           is_zero_filled(elf, symbol.st_shndx)));
}

Symbols read_symbols(const std::string& path, const Mapping& binary, SymbolKind kind,
                     std::span<const std::string_view> names) {
  const ElfHandle elf = open_elf(path);
  const std::optional<Address> base = elf ? mapping_address(elf.get(), binary) : std::nullopt;
  if (!base) return {};
  const ElfSymbols table = symbols_of(
      elf.get(), kind == SymbolKind::exported ? SymbolTable::exported : SymbolTable::full);
  Symbols found;
  for (const Elf64_Sym& symbol : table.symbols) {
    if (!is_candidate(elf.get(), symbol, kind)) continue;
    // Most differ in their first letters, and are too long to measure.
    const char* name = table.name_of(symbol);
    for (const std::string_view wanted : names) {
      if (std::strncmp(name, wanted.data(), wanted.size()) == 0 && name[wanted.size()] == '\0')
        found.emplace(wanted, symbol.st_value - *base);
    }
  }
  return found;
}

}  // namespace

std::vector<Mapping> loaded_binaries(std::span<const Mapping> mappings) {
  std::vector<Mapping> binaries;
  for (const Mapping& mapping : mappings) {
    if (mapping.is_file() && mapping.is_executable && !mapping.is_writable &&
        (binaries.empty() || binaries.back().path != mapping.path))
      binaries.push_back(mapping);
  }
  return binaries;
}

std::optional<Symbols> SymbolFinder::find(Target& target, const Mapping& binary, SymbolKind kind,
                                          std::span<const std::string_view> names) {
  const std::pair key{fmt::format("{} {} {}", binary.identity, binary.file_offset, binary.path),
                      kind};
  const std::scoped_lock lock{mutex_};
  auto found = known_.find(key);
  if (found == known_.end()) {
    const std::string path = target.file_of(binary).path;
    if (path.empty()) return std::nullopt;
    found = known_.emplace(key, read_symbols(path, binary, kind, names)).first;
  }
  Symbols symbols = found->second;
  for (auto& [name, address] : symbols) address += binary.start;
  return symbols;
}

}  // namespace ddpdiag
