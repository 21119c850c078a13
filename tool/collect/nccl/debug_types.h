// The layouts of a few structs, from the debug information inside a library.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tool/collect/memory/elf_symbols.h"
#include "tool/collect/memory/target_memory.h"

struct Dwarf;

namespace ddpdiag {

// A member of a struct. One that the library lacks has size 0, and reading it throws BadMemory.
struct StructField {
  std::size_t offset = 0;
  std::size_t size = 0;

  explicit operator bool() const { return size != 0; }
  [[nodiscard]] Address in(Address object) const;
  // An integer, an enum or a pointer.
  [[nodiscard]] std::int64_t read(const TargetMemory& memory, Address object) const;
};

class DebugTypes {
 public:
  // Reads only the top level of the source files whose names end in one of `units`, since all of a
  // library's debug information can take seconds.
  DebugTypes(const std::string& path, std::span<const std::string_view> units);

  // 0 if the struct was not found.
  [[nodiscard]] std::size_t size_of(std::string_view type) const;
  // `path` may lead through inner structs, and into an array's first element: "planner.peers".
  [[nodiscard]] StructField field(std::string_view type, std::string_view path) const;
  // Of what a member points to, for types that have no name at the top level.
  [[nodiscard]] StructField field_behind(std::string_view type, std::string_view pointer,
                                         std::string_view path) const;

 private:
  ElfHandle elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::map<std::string_view, std::uint64_t> structs_;  // The offsets of their entries.
};

}  // namespace ddpdiag
