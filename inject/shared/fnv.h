// FNV-1a, in 32 bits. Rings and bundles store its values, so it cannot change.
#pragma once

#include <cstdint>
#include <string_view>

namespace ddpdiag {

constexpr std::uint32_t fnv_hash(std::string_view text, std::uint32_t seed = 0) {
  std::uint32_t hash = seed ^ 0x811c9dc5;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x01000193;
  return hash;
}

}  // namespace ddpdiag
