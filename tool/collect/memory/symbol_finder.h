// The addresses of a few named symbols in the binaries that a process has loaded.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tool/collect/memory/target.h"

namespace ddpdiag {

// The first executable mapping of each file.
std::vector<Mapping> loaded_binaries(std::span<const Mapping> mappings);

enum class SymbolKind : std::uint8_t {
  exported,
  static_variable,  // A pointer or a hash map that starts as zero. A stripped binary has none.
  variable,         // Any, which takes longer to find.
};

using Symbols = std::map<std::string, Address, std::less<>>;

// Reads each file once, and of it only the symbol table and the names that could match.
class SymbolFinder {
 public:
  // Those of `names` that the binary defines; nothing if its file cannot be read.
  // A binary is always asked for the same names of one kind.
  std::optional<Symbols> find(Target& target, const Mapping& binary, SymbolKind kind,
                              std::span<const std::string_view> names);

 private:
  std::mutex mutex_;
  // Relative to Mapping::start.
  std::map<std::pair<std::string, SymbolKind>, Symbols> known_;
};

}  // namespace ddpdiag
