// The objects of another process's CPython: what the shim's view reads, and strings, dicts and
// modules. Any of it may throw BadMemory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzers/model/stack.h"
#include "inject/shared/cpython_view.h"
#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

struct DictItem {
  Address key = 0;
  Address value = 0;
};

class PythonHeap : public cpython::View<TargetMemory> {
 public:
  PythonHeap(const TargetMemory& memory, const cpython::Runtime& runtime)
      : View{memory, runtime}, target_{memory} {}

  [[nodiscard]] const TargetMemory& memory() const { return target_; }

  // As UTF-8, cut after `limit` bytes. Nothing for another type.
  [[nodiscard]] std::optional<std::string> string(Address object, std::size_t limit = 4096) const;
  // A bytes object, cut likewise.
  [[nodiscard]] std::optional<std::string> byte_string(Address object, std::size_t limit) const;

  // In the order of insertion. Empty for another type.
  [[nodiscard]] std::vector<DictItem> dict_items(Address dict) const;
  // 0 if there is none.
  [[nodiscard]] Address lookup(const std::vector<DictItem>& items, std::string_view key) const;
  [[nodiscard]] std::vector<DictItem> module_globals(Address module) const;
  // What an instance of a plain Python class holds under that name, or 0.
  [[nodiscard]] Address attribute(Address object, std::string_view name) const;

  // The file, function and line of an instruction.
  [[nodiscard]] Frame frame_at(Address code, std::int64_t instruction) const;

 private:
  const TargetMemory& target_;
  mutable std::map<std::pair<Address, std::int64_t>, Frame> frames_;
};

// The value for a key that is compared by identity; 0 if there is none.
Address value_for(const std::vector<DictItem>& items, Address key);

}  // namespace ddpdiag
