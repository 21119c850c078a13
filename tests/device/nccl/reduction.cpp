#include "nccl/reduction.h"

#include <algorithm>
#include <cstring>

namespace device::nccl {
namespace {

template <typename T>
T combine(T a, T b, ncclRedOp_t reduction) {
  if (reduction == ncclMax) return std::max(a, b);
  if (reduction == ncclMin) return std::min(a, b);
  return static_cast<T>(reduction == ncclProd ? a * b : a + b);
}

template <typename Stored, typename Computed = Stored>
void reduce_as(std::span<const Bytes> parts, ncclRedOp_t reduction, void* output) {
  const auto load = [](const Bytes& part, size_t index) {
    return static_cast<Computed>(reinterpret_cast<const Stored*>(part.data())[index]);
  };
  for (size_t i = 0; i < parts.front().size() / sizeof(Stored); ++i) {
    Computed result = load(parts.front(), i);
    for (const Bytes& part : parts.subspan(1)) result = combine(result, load(part, i), reduction);
    if (reduction == ncclAvg) {
      result = static_cast<Computed>(result / static_cast<Computed>(parts.size()));
    }
    static_cast<Stored*>(output)[i] = static_cast<Stored>(result);
  }
}

}  // namespace

size_t size_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    default:
      return 1;
  }
}

void reduce(std::span<const Bytes> parts, ncclDataType_t type, ncclRedOp_t reduction,
            void* output) {
  switch (type) {
    case ncclInt8:
      return reduce_as<int8_t>(parts, reduction, output);
    case ncclUint8:
      return reduce_as<uint8_t>(parts, reduction, output);
    case ncclInt32:
      return reduce_as<int32_t>(parts, reduction, output);
    case ncclUint32:
      return reduce_as<uint32_t>(parts, reduction, output);
    case ncclInt64:
      return reduce_as<int64_t>(parts, reduction, output);
    case ncclUint64:
      return reduce_as<uint64_t>(parts, reduction, output);
    case ncclFloat16:
      return reduce_as<__half, float>(parts, reduction, output);
    case ncclBfloat16:
      return reduce_as<__nv_bfloat16, float>(parts, reduction, output);
    case ncclFloat32:
      return reduce_as<float>(parts, reduction, output);
    case ncclFloat64:
      return reduce_as<double>(parts, reduction, output);
    default:
      return;  // an sm_80 card refuses to reduce 8-bit floats, so the call has failed
  }
}

}  // namespace device::nccl
