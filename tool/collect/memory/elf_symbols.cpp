#include "tool/collect/memory/elf_symbols.h"

#include <cxxabi.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_symbol_bytes = 4096;
constexpr std::size_t max_name_bytes = 200;

std::string_view without_parameters(std::string_view name) {
  const std::size_t close = name.rfind(')');
  if (close == name.npos || name.find_first_of(":}>", close) != name.npos) return name;
  int depth = 0;
  for (std::size_t index = close; index > 0; --index) {
    if (name[index] == ')') ++depth;
    if (name[index] == '(' && --depth == 0) return name.substr(0, index);
  }
  return name;
}

}  // namespace

std::string readable_name(const char* symbol) {
  std::string name{symbol, strnlen(symbol, max_symbol_bytes)};
  name.resize(std::min(name.find('@'), name.size()));
  if (name.starts_with("_Z")) {
    const std::unique_ptr<char, void (*)(void*)> demangled{
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free};
    if (demangled) name = without_parameters(demangled.get());
  }
  return name.size() > max_name_bytes ? name.substr(0, max_name_bytes) + "..." : name;
}

ElfHandle open_elf(const std::string& path) {
  ElfHandle elf{nullptr, elf_end};
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return elf;
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  elf_version(EV_CURRENT);
  if (file) elf.reset(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr));
  if (elf && (elf_kind(elf.get()) != ELF_K_ELF || elf_cntl(elf.get(), ELF_C_FDREAD) != 0)) {
    elf.reset();
  }
  return elf;
}

ElfSymbols symbols_of(Elf* elf, SymbolTable table) {
  if (gelf_getclass(elf) != ELFCLASS64) return {};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr ||
        header.sh_type != (table == SymbolTable::full ? SHT_SYMTAB : SHT_DYNSYM)) {
      continue;
    }
    const Elf_Data* symbols = elf_getdata(section, nullptr);
    // elf_strptr would check each name for its end, which touches every page of a huge table.
    const Elf_Data* names = elf_getdata(elf_getscn(elf, header.sh_link), nullptr);
    const auto* text = names == nullptr ? nullptr : static_cast<const char*>(names->d_buf);
    if (symbols == nullptr || text == nullptr || names->d_size == 0 ||
        text[names->d_size - 1] != '\0')
      continue;
    return {{static_cast<const Elf64_Sym*>(symbols->d_buf), symbols->d_size / sizeof(Elf64_Sym)},
            {text, names->d_size}};
  }
  return {};
}

std::vector<ElfFunction> functions_of(Elf* elf, SymbolTable table) {
  const ElfSymbols all = symbols_of(elf, table);
  std::vector<ElfFunction> functions;
  functions.reserve(all.symbols.size());
  for (const Elf64_Sym& symbol : all.symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
        symbol.st_size > 0)
      functions.push_back({symbol.st_value, symbol.st_size, all.name_of(symbol)});
  }
  return functions;
}

}  // namespace ddpdiag
