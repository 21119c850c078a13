// A tensor's shape in 32 bits, so that it fits a call's record. The largest size is left out, since
// the number of elements gives it. analyzers/model/shape.cpp unpacks it.
//
// With n dimensions, of which number i is left out, the low 4 bits hold n(n-1)/2 + i. The other
// sizes, each less one, share the remaining 28 bits equally, the first in the lowest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ddpdiag {

// 0 for a shape that its number of elements already tells, or that does not fit.
constexpr std::uint32_t pack_shape(std::span<const std::int64_t> sizes) {
  constexpr std::uint8_t widths[] = {0, 0, 28, 14, 9, 7};
  const std::size_t count = sizes.size();
  if (count < 2 || count >= sizeof widths) return 0;
  // A size of 0 wraps round, and so is the one that is left out.
  const auto stored = [&](std::size_t at) { return static_cast<std::uint64_t>(sizes[at]) - 1; };
  std::size_t largest = 0;
  for (std::size_t at = 1; at < count; ++at) {
    if (stored(at) > stored(largest)) largest = at;
  }
  std::uint64_t packed = 0;
  for (std::size_t at = count; at-- > 0;) {
    if (at == largest) continue;
    if (stored(at) >> widths[count] != 0) return 0;
    packed = packed << widths[count] | stored(at);
  }
  return static_cast<std::uint32_t>(packed << 4 | (count * (count - 1) / 2 + largest));
}

}  // namespace ddpdiag
