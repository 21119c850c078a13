#include "tool/collect/native/library.h"

#include <elfutils/libdw.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "analyzers/model/words.h"
#include "tool/collect/native/source_lines.h"

namespace ddpdiag {
namespace {

// A line in one of these would be taken for the user's, and their debug information can be huge.
bool is_installed(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const auto holds = [&](std::string_view part) { return path.find(part) != path.npos; };
  const auto named = [&](std::string_view start) { return name.starts_with(start); };
  const auto folders = {"-packages/", "/lib-dynload/", "/usr/lib/", "/usr/lib64/"};
  const auto names = {"libc.",  "libstdc++", "libgcc",  "libgomp",   "libtorch",
                      "libc10", "libnccl",   "libcuda", "libddpdiag"};
  return std::any_of(folders.begin(), folders.end(), holds) ||
         std::any_of(names.begin(), names.end(), named);
}

}  // namespace

Library::Library(std::string name, const std::string& path)
    : name_{std::move(name)}, elf_{open_elf(path)}, dwarf_{nullptr, dwarf_end} {
  if (!elf_) return;
  const auto is_loop = [](const ElfFunction& function) {
    return std::strcmp(function.name, interpreter_loop_name.data()) == 0;
  };
  // PyTorch exports a hundred thousand names.
  is_interpreter_ = !holds(name_, "/torch/lib/") &&
                    std::ranges::any_of(functions_of(elf_.get(), SymbolTable::exported), is_loop);
  std::vector<ElfFunction> all = functions_of(elf_.get(), SymbolTable::full);
  if (all.empty()) all = functions_of(elf_.get(), SymbolTable::exported);
  functions_ = FunctionIndex{std::move(all)};
  if (!is_interpreter_ && !is_installed(name_)) {
    dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  }
}

std::string Library::function_at(std::uint64_t address) const {
  const ElfFunction* function = functions_.at(address);
  return function == nullptr ? fmt::format("{:#x}", address) : readable_name(function->name);
}

const Stack& Library::frames_at(std::uint64_t address) {
  const auto [entry, added] = resolved_.try_emplace(address);
  Stack& frames = entry->second;
  if (!added) return frames;
  if (dwarf_) frames = source_frames(dwarf_.get(), address);
  if (frames.empty()) frames.push_back({.file = name_, .native = true});
  frames.edit().back().function = function_at(address);
  return frames;
}

}  // namespace ddpdiag
