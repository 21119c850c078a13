#include "tool/collect/memory/std_containers.h"

namespace ddpdiag {

Elements vector_elements(const TargetMemory& memory, Address vector, std::size_t element_size,
                         std::size_t limit) {
  const Address first = memory.load(vector);
  const Address end = memory.load(vector + 8);
  require(first <= end && end <= memory.load(vector + 16) && (end - first) % element_size == 0);
  const std::size_t count = (end - first) / element_size;
  require(count <= limit);
  return {first, count};
}

std::vector<std::int64_t> read_small_vector(const TargetMemory& memory, Address vector,
                                            std::size_t limit) {
  const Address first = memory.load(vector);
  const auto size = memory.load<std::uint32_t>(vector + 8);
  require(size <= limit && size <= memory.load<std::uint32_t>(vector + 12));
  std::vector<std::int64_t> values;
  for (Address index = 0; index < size; ++index) {
    values.push_back(memory.load<std::int64_t>(first + 8 * index));
  }
  return values;
}

std::string read_std_string(const TargetMemory& memory, Address string) {
  const Address data = memory.load(string);
  const std::size_t size = memory.load(string + 8);
  const std::size_t capacity = data == string + 16 ? 15 : memory.load(string + 16);
  require(size <= capacity && size <= 1024 && memory.load<char>(data + size) == '\0');
  return memory.bytes(data, size);
}

// A node has a colour, a parent, two children and then its pair.
std::vector<Address> map_pairs(const TargetMemory& memory, Address map, std::size_t limit) {
  const std::size_t size = memory.load(map + 40);
  require(size <= limit);
  std::vector<Address> pairs;
  for (std::vector<Address> nodes{memory.load(map + 16)}; !nodes.empty();) {
    const Address node = nodes.back();
    nodes.pop_back();
    if (node == 0) continue;
    require(pairs.size() < size);
    pairs.push_back(node + 32);
    nodes.push_back(memory.load(node + 24));
    nodes.push_back(memory.load(node + 16));
  }
  return pairs;
}

// Its nodes are one linked list.
std::vector<Address> unordered_map_pairs(const TargetMemory& memory, Address map,
                                         std::size_t limit) {
  std::vector<Address> pairs;
  for (Address node = memory.load(map + 16); node != 0; node = memory.load(node)) {
    require(pairs.size() < limit);
    pairs.push_back(node + 8);
  }
  return pairs;
}

}  // namespace ddpdiag
