// Kernels are known by their names, and their arguments by the layouts in ATen/native/cuda.
// tests/torch_job.py checks each against the installed PyTorch.
#include "cudart/torch_kernels.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace device {
namespace {

template <typename T>
T argument(void** arguments, size_t index) {
  T value;
  std::memcpy(&value, arguments[index], sizeof value);
  return value;
}

bool contains(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

// Demangled, and without namespaces.
std::string short_name(const char* mangled_name) {
  const std::unique_ptr<char, void (*)(void*)> demangled{
      abi::__cxa_demangle(mangled_name, nullptr, nullptr, nullptr), std::free};
  std::string name = demangled ? demangled.get() : "";
  for (const std::string_view scope : {"at::native::", "(anonymous namespace)::"}) {
    for (size_t at = 0; (at = name.find(scope, at)) != std::string::npos;) {
      name.erase(at, scope.size());
    }
  }
  return name;
}

// An elementwise kernel takes a count, a functor and the addresses of its output and inputs.
template <typename Functor, typename Out, typename... In>
Task elementwise(dim3 /*grid*/, void** arguments) {
  const auto count = argument<int>(arguments, 0);
  const auto functor = argument<Functor>(arguments, 1);
  const auto data = argument<std::array<void*, 1 + sizeof...(In)>>(arguments, 2);
  return [=] {
    [&]<size_t... Input>(std::index_sequence<Input...>) {
      for (int i = 0; i < count; ++i) {
        static_cast<Out*>(data[0])[i] = functor(static_cast<const In*>(data[1 + Input])[i]...);
      }
    }
    (std::index_sequence_for<In...>{});
  };
}

template <typename T>
struct Fill {
  T value;
  T operator()() const { return value; }
};

struct Add {
  int64_t alpha;
  int64_t operator()(int64_t self, int64_t other) const { return self + alpha * other; }
};

struct AddScalar {
  int64_t other;
  int64_t alpha;
  int64_t operator()(int64_t self) const { return self + alpha * other; }
};

struct Order {
  unsigned operation;
  bool operator()(int64_t a, int64_t b) const {
    return std::array{a >= b, a > b, a <= b, a < b}.at(operation);
  }
};

struct Equality {
  int negated;
  bool operator()(int64_t a, int64_t b) const { return (a == b) == (negated == 0); }
};

template <typename Comparison>
struct WithScalar {
  Comparison compare;
  int64_t scalar;
  bool operator()(int64_t value) const { return compare(value, scalar); }
};

struct Pattern {
  std::string_view part_of_name;
  Task (*model)(dim3, void**);
};

// The first match counts: the functors with a scalar wrap the ones without.
constexpr std::array<Pattern, 16> kElementwise{{
    {"FillFunctor<bool>", elementwise<Fill<uint8_t>, uint8_t>},
    {"FillFunctor<unsigned char>", elementwise<Fill<uint8_t>, uint8_t>},
    {"FillFunctor<signed char>", elementwise<Fill<uint8_t>, uint8_t>},
    {"FillFunctor<short>", elementwise<Fill<uint16_t>, uint16_t>},
    {"FillFunctor<c10::Half>", elementwise<Fill<uint16_t>, uint16_t>},
    {"FillFunctor<c10::BFloat16>", elementwise<Fill<uint16_t>, uint16_t>},
    {"FillFunctor<int>", elementwise<Fill<uint32_t>, uint32_t>},
    {"FillFunctor<float>", elementwise<Fill<uint32_t>, uint32_t>},
    {"FillFunctor<long>", elementwise<Fill<uint64_t>, uint64_t>},
    {"FillFunctor<double>", elementwise<Fill<uint64_t>, uint64_t>},
    {"CUDAFunctor_add<long>", elementwise<Add, int64_t, int64_t, int64_t>},
    {"CUDAFunctorOnSelf_add<long>", elementwise<AddScalar, int64_t, int64_t>},
    {"compare_scalar_kernel<long>", elementwise<WithScalar<Order>, bool, int64_t>},
    {"CompareFunctor<long>", elementwise<Order, bool, int64_t, int64_t>},
    {"AUnaryFunctor<long, long, bool, CompareEq", elementwise<WithScalar<Equality>, bool, int64_t>},
    {"BinaryFunctor<long, long, bool, CompareEq", elementwise<Equality, bool, int64_t, int64_t>},
}};

template <size_t Tensors>
struct OffsetCalculator {
  static constexpr size_t kMaxDimensions = 25;
  int dimensions;
  std::array<std::array<uint32_t, 3>, kMaxDimensions> dividers;
  std::array<std::array<uint32_t, Tensors>, kMaxDimensions> strides;
};

// The start of ReduceOp<T, ...>.
template <typename T>
struct Reduction {
  char functor;
  T identity;
  int element_size;
  int inputs;
  int outputs;
  std::array<int, 13> launch_shape;
  OffsetCalculator<1> input;
  OffsetCalculator<2> output;
  const char* source;
  T* destination;
};

// Only a whole tensor reduced to one number.
template <typename T = int64_t>
KernelModel reduce(std::type_identity_t<T (*)(T, T)> combine) {
  return [combine](dim3 /*grid*/, void** arguments) -> Task {
    const auto op = argument<Reduction<T>>(arguments, 0);
    if (op.element_size != sizeof(T) || op.outputs != 1 || op.input.dimensions > 1) return {};
    return [=] {
      const size_t stride = op.input.dimensions == 1 ? op.input.strides[0][0] : 0;
      T result = op.identity;
      for (size_t i = 0; i < static_cast<size_t>(op.inputs); ++i) {
        result = combine(result, *reinterpret_cast<const T*>(op.source + i * stride));
      }
      *op.destination = result;
    };
  };
}

// The start of CatArrInputTensorMetadata for contiguous inputs.
struct CatInputs {
  static constexpr size_t kBatch = 128;
  std::array<const char*, kBatch> data;
  std::array<uint32_t, kBatch> offset;
  std::array<uint32_t, kBatch> extent;
  std::array<uint32_t, kBatch> elements;
};

// torch.cat whose output PyTorch sees as one-dimensional.
KernelModel concatenate(size_t element_size) {
  return [element_size](dim3 grid, void** arguments) -> Task {
    auto* output = argument<char*>(arguments, 0);
    const size_t stride = argument<uint32_t>(arguments, 4) * element_size;
    return [=, inputs = argument<CatInputs>(arguments, 1)] {
      for (size_t i = 0; i < grid.y; ++i) {
        std::copy_n(inputs.data.at(i), inputs.elements.at(i) * element_size,
                    output + inputs.offset.at(i) * stride);
      }
    };
  };
}

KernelModel model_of_cat(std::string_view name) {
  if (!contains(name, ", unsigned int, 1, 128, 1")) return {};
  constexpr std::string_view kElement = "OpaqueType<";
  if (!contains(name, kElement)) return {};
  name.remove_prefix(name.find(kElement) + kElement.size());
  size_t element_size = 0;
  std::from_chars(name.data(), name.data() + name.size(), element_size);
  return concatenate(element_size);
}

// What sizes the result of indexing by a mask: CUB's sum over an iterator, into an int.
Task count_true(dim3 /*grid*/, void** arguments) {
  const auto* mask = argument<const bool*>(arguments, 0);
  auto* count = argument<int*>(arguments, 1);
  const auto size = argument<uint32_t>(arguments, 2);
  return [=] { *count = static_cast<int>(std::count(mask, mask + size, true)); };
}

KernelModel model_of_reduction(std::string_view name) {
  if (contains(name, "ReduceOp<bool, func_wrapper_t<bool, ")) {
    if (contains(name, "or_kernel")) return reduce<bool>([](bool a, bool b) { return a || b; });
    if (contains(name, "and_kernel")) return reduce<bool>([](bool a, bool b) { return a && b; });
  }
  if (!contains(name, "ReduceOp<long, func_wrapper_t<long, ")) return {};
  if (contains(name, "sum_functor<") || contains(name, "ReductionAddOp<")) {
    return reduce([](int64_t a, int64_t b) { return a + b; });
  }
  if (contains(name, "MaxNan")) return reduce([](int64_t a, int64_t b) { return std::max(a, b); });
  if (contains(name, "MinNan")) return reduce([](int64_t a, int64_t b) { return std::min(a, b); });
  return {};
}

}  // namespace

KernelModel model_of_torch_kernel(const char* mangled_name) {
  const std::string name = short_name(mangled_name);
  if (name.starts_with("void CatArrayBatchedCopy")) return model_of_cat(name);
  if (name.starts_with("void reduce_kernel<")) return model_of_reduction(name);
  if (contains(name, "DeviceReduceSingleTileKernel<") && contains(name, "NonZeroOp<bool>"))
    return count_true;
  const bool contiguous_without_casts =
      name.starts_with("void vectorized_elementwise_kernel<") ||
      (name.starts_with("void unrolled_elementwise_kernel<") && contains(name, "StoreWithoutCast"));
  if (!contiguous_without_casts) return {};
  for (const Pattern& pattern : kElementwise) {
    if (contains(name, pattern.part_of_name)) return pattern.model;
  }
  return {};
}

}  // namespace device
