// The prefixes that c10d puts before a group's keys, as one number. The shim and the reader of a
// process's memory must agree on it, since a group may have members of both kinds.
#pragma once

#include <cstdint>
#include <string_view>

#include "inject/shared/fnv.h"

namespace ddpdiag {

// Each backend adds its device to the prefix of its group.
constexpr bool is_device_prefix(std::string_view prefix) {
  return prefix == "cpu/" || prefix == "cuda/";
}

// A store without a prefix has 0.
constexpr std::uint32_t with_prefix(std::uint32_t inner, std::string_view prefix) {
  return is_device_prefix(prefix) ? inner : fnv_hash(prefix, inner);
}

}  // namespace ddpdiag
