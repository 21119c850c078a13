#include "nccl/arithmetic.h"

#include <cstring>
#include <type_traits>

#include "nccl/library.h"

namespace device::nccl {
namespace {

// Integers are unsigned here whatever the caller's type: the argument makes up for their sign.
template <typename Visitor>
auto with_type(ncclDataType_t type, Visitor visit) {
  switch (type) {
    case ncclUint8:
      return visit(uint8_t{});
    case ncclUint32:
      return visit(uint32_t{});
    case ncclUint64:
      return visit(uint64_t{});
    case ncclFloat16:
      return visit(__half{});
    case ncclBfloat16:
      return visit(__nv_bfloat16{});
    case ncclFloat32:
      return visit(float{});
    case ncclFloat64:
      return visit(double{});
    default:
      give_up("reductions of NCCL's data type " + std::to_string(type) + " are not simulated");
  }
}

template <typename T>
T combine(const Reduction& reduction, T a, T b) {
  if (reduction.op == ncclDevProd) return static_cast<T>(a * b);
  if (reduction.op != ncclDevMinMax) return static_cast<T>(a + b);
  if constexpr (std::is_integral_v<T>) {
    // The bits to flip so that the wanted number is the smaller one.
    const auto flip = static_cast<T>(reduction.argument);
    return (a ^ flip) < (b ^ flip) ? a : b;
  } else {
    const bool wants_min = (reduction.argument & 1) == 0;
    return (a < b) == wants_min ? a : b;
  }
}

// The argument is twice the divisor, plus one if the numbers are signed.
template <typename T>
T average(T sum, uint64_t argument) {
  const uint64_t divisor = argument / 2;
  if (argument % 2 == 0) return static_cast<T>(sum / divisor);
  return static_cast<T>(static_cast<std::make_signed_t<T>>(sum) / static_cast<int64_t>(divisor));
}

template <typename T>
void reduce(const Reduction& reduction, T* result, const T* own, const T* received, size_t count,
            bool last) {
  T factor{};
  std::memcpy(static_cast<void*>(&factor), &reduction.argument, sizeof factor);
  for (size_t i = 0; i < count; ++i) {
    T value = reduction.op == ncclDevPreMulSum ? static_cast<T>(own[i] * factor) : own[i];
    if (received != nullptr) value = combine(reduction, value, received[i]);
    if constexpr (std::is_integral_v<T>) {
      if (last && reduction.op == ncclDevSumPostDiv) value = average(value, reduction.argument);
    }
    result[i] = value;
  }
}

}  // namespace

size_t Reduction::element_size() const {
  return with_type(type, [](auto element) { return sizeof element; });
}

void Reduction::apply(char* result, const char* own, const char* received, size_t count,
                      bool last) const {
  with_type(type, [&]<typename T>(T) {
    reduce(*this, reinterpret_cast<T*>(result), reinterpret_cast<const T*>(own),
           reinterpret_cast<const T*>(received), count, last);
  });
}

}  // namespace device::nccl
