#include "tool/collect/native/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {
namespace {

using Scopes = std::unique_ptr<Dwarf_Die, void (*)(void*)>;

// Clang writes no address index, so the units may have to be searched.
std::optional<Dwarf_Die> unit_at(Dwarf* dwarf, std::uint64_t address) {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return unit;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) > 0) return unit;
  }
  return std::nullopt;
}

const char* text_of(Dwarf_Die& entry, int name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die& entry, int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

Frame frame_at(Dwarf_Die& unit, const char* file, int line) {
  const char* folder = text_of(unit, DW_AT_comp_dir);
  const auto path = std::filesystem::path{folder == nullptr ? "" : folder} / file;
  return {.file = path.lexically_normal(), .line = line, .native = true};
}

void add_inlined_callers(Dwarf_Die& unit, std::uint64_t address, Stack& frames) {
  Dwarf_Files* files = nullptr;
  Dwarf_Die* found = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;
  // dwarf_getscopes goes on with the scopes around an inlined function's definition, not its call.
  if (dwarf_getscopes(&unit, address, &found) <= 0) return;
  const Scopes innermost{found, std::free};
  const int count = dwarf_getscopes_die(innermost.get(), &found);
  if (count <= 0) return;
  const Scopes scopes{found, std::free};
  for (Dwarf_Die& scope : std::span{found, static_cast<std::size_t>(count)}) {
    if (dwarf_tag(&scope) == DW_TAG_subprogram) return;
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    const char* file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr);
    if (file == nullptr) return;
    const char* name = text_of(scope, DW_AT_linkage_name);
    if (name == nullptr) name = text_of(scope, DW_AT_name);
    if (name != nullptr) frames.edit().back().function = readable_name(name);
    frames.push_back(frame_at(unit, file, static_cast<int>(number_of(scope, DW_AT_call_line))));
  }
}

}  // namespace

Stack source_frames(Dwarf* dwarf, std::uint64_t address) {
  auto unit = unit_at(dwarf, address);
  if (!unit) return {};
  Dwarf_Line* row = dwarf_getsrc_die(&*unit, address);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  int line = 0;
  if (file == nullptr || dwarf_lineno(row, &line) != 0) return {};
  Stack frames{frame_at(*unit, file, line)};
  add_inlined_callers(*unit, address, frames);
  return frames;
}

}  // namespace ddpdiag
