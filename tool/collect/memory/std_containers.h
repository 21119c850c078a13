// The containers of libstdc++ and c10 in another process. Each reader checks the container's own
// invariants and a limit on its size, and throws BadMemory.
#pragma once

#include <string>
#include <vector>

#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

struct Elements {
  Address first = 0;
  std::size_t count = 0;

  bool operator==(const Elements&) const = default;
};

Elements vector_elements(const TargetMemory& memory, Address vector, std::size_t element_size,
                         std::size_t limit);

// A c10::SmallVector<int64_t>.
std::vector<std::int64_t> read_small_vector(const TargetMemory& memory, Address vector,
                                            std::size_t limit);

// A std::string of the C++11 ABI, of at most 1024 bytes.
std::string read_std_string(const TargetMemory& memory, Address string);

// The address of each key-value pair, in no particular order.
std::vector<Address> map_pairs(const TargetMemory& memory, Address map, std::size_t limit);
std::vector<Address> unordered_map_pairs(const TargetMemory& memory, Address map,
                                         std::size_t limit);

}  // namespace ddpdiag
