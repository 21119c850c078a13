// What a kernel computes: the reductions of NCCL's data types, and the sizes of its pieces.
#pragma once

#include <nccl.h>
#include <nccl_build.h>

#include <cstddef>

namespace device::nccl {

constexpr size_t divide_up(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return divide_up(value, unit) * unit; }

struct Reduction {
  ncclDevRedOp_t op;
  ncclDataType_t type;
  // The factor of a pre-multiplied sum, the divisor of an average, or which of min and max.
  uint64_t argument;

  [[nodiscard]] size_t element_size() const;
  // Adds this rank's elements to those received, if any. The last rank also finishes an average.
  void apply(char* result, const char* own, const char* received, size_t count, bool last) const;
};

}  // namespace device::nccl
