#include "tool/collect/nccl/nccl_version.h"

#include <gelf.h>

#include <string_view>

#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {
namespace {

// A megabyte, in a file of hundreds.
std::string_view constants_of(Elf* elf) {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return {};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    if (name == nullptr || std::string_view{name} != ".rodata") continue;
    const Elf_Data* data = elf_rawdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr)
      return {static_cast<const char*>(data->d_buf), data->d_size};
  }
  return {};
}

}  // namespace

std::string read_nccl_version(const std::string& path) {
  constexpr std::string_view opening = "NCCL version ";
  constexpr std::size_t longest = 16;
  const ElfHandle elf = open_elf(path);
  const std::string_view text = elf ? constants_of(elf.get()) : "";
  for (auto at = text.find(opening); at != text.npos; at = text.find(opening, at + 1)) {
    const std::string_view rest = text.substr(at + opening.size(), longest);
    const std::size_t length = rest.find_first_not_of("0123456789.");
    if (length < rest.size() && length > 0 && rest.substr(length).starts_with("+cuda"))
      return std::string{rest.substr(0, length)};
  }
  return {};
}

}  // namespace ddpdiag
