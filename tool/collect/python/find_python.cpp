#include "tool/collect/python/find_python.h"

#include <fmt/core.h>

namespace ddpdiag {

constexpr std::string_view python_symbols[] = {"_PyRuntime", "PyCode_Type", "PyType_Type",
                                               "Py_Version", "PyIter_Send", "PyCMethod_New"};

// The executable's definitions win over a library's, as they do for the loader. Extension modules
// need these symbols, so even a stripped, static Python exports them.
Symbols find_python(Process& process, Target& target, SymbolFinder& finder) {
  const std::string executable = target.executable();
  Symbols symbols;
  for (const Mapping& binary : loaded_binaries(target.mappings())) {
    const bool is_executable = binary.path == executable;
    if (!is_executable && !binary.file_name().starts_with("libpython")) continue;
    const auto found = finder.find(target, binary, SymbolKind::exported, python_symbols);
    if (!found && binary.file_name().find("python") != std::string_view::npos) {
      process.gaps.push_back(fmt::format("cannot read the Python stacks of process {}: {}: {}.",
                                         process.pid, binary.path, target.file_of(binary).problem));
    }
    for (const auto& [name, address] : found.value_or(Symbols{})) {
      if (is_executable || !symbols.contains(name)) symbols[name] = address;
    }
  }
  return symbols;
}

std::optional<cpython::Runtime> recognise_python(const TargetMemory& memory,
                                                 const Symbols& symbols) {
  const auto symbol = [&](std::string_view name) {
    const auto found = symbols.find(name);
    return found == symbols.end() ? 0 : found->second;
  };
  return attempt([&] { return cpython::recognise(memory, symbol); }).value_or(std::nullopt);
}

}  // namespace ddpdiag
