// Finds the function around an address. libtorch has a third of a million and is asked for a few
// dozen, so they are only dealt into buckets by address: sorting them would take ten times as long.
#pragma once

#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {

class FunctionIndex {
 public:
  explicit FunctionIndex(std::vector<ElfFunction> functions = {});

  // Null outside any function. Of aliases it is the last, and global symbols follow local ones.
  [[nodiscard]] const ElfFunction* at(std::uint64_t address) const;

 private:
  static constexpr std::uint32_t none = UINT32_MAX;

  std::vector<ElfFunction> functions_;
  std::uint64_t bucket_bytes_ = 1;
  std::vector<std::uint32_t> last_;    // By bucket: its last function.
  std::vector<std::uint32_t> before_;  // By function: the one before it in its bucket.
};

}  // namespace ddpdiag
