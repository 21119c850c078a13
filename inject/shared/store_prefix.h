// The prefixes that c10d puts before a group's keys, as one number. The shim and the reader of a
// process's memory must agree on it, since a group may have members of both kinds.
#pragma once

#include <cstdint>
#include <string_view>

namespace ddpdiag {

// Each backend adds its device to the prefix of its group.
constexpr bool is_device_prefix(std::string_view prefix) {
  return prefix == "cpu/" || prefix == "cuda/";
}

// FNV-1a. A store without a prefix has 0.
constexpr std::uint32_t with_prefix(std::uint32_t inner, std::string_view prefix) {
  if (is_device_prefix(prefix)) return inner;
  std::uint32_t hash = inner ^ 0x811c9dc5;
  for (const char letter : prefix) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x01000193;
  return hash;
}

}  // namespace ddpdiag
