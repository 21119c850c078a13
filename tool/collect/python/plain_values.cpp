#include "tool/collect/python/plain_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyzers/model/sources.h"
#include "analyzers/program/conditions.h"
#include "tool/collect/python/python_objects.h"

namespace ddpdiag {
namespace {

std::string float_text(double number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::optional<std::string> scalar_text(const PythonHeap& heap, Address object) {
  const auto truth = [](bool value) { return value ? "True" : "False"; };
  if (heap.has_type(object, "NoneType")) return "None";
  if (const std::optional<std::int64_t> number = heap.integer(object))
    return heap.has_type(object, "bool") ? truth(*number != 0) : std::to_string(*number);
  if (is_instance(heap, object, "float")) return float_text(heap.field<double>(object, 0));
  // NumPy's scalars keep their value right after the header.
  if (heap.has_type(object, "numpy.int64"))
    return std::to_string(heap.field<std::int64_t>(object, 0));
  if (heap.has_type(object, "numpy.int32"))
    return std::to_string(heap.field<std::int32_t>(object, 0));
  if (heap.has_type(object, "numpy.bool") || heap.has_type(object, "numpy.bool_"))
    return truth(heap.field<std::uint8_t>(object, 0) != 0);
  return std::nullopt;
}

std::optional<std::int64_t> length_of(const PythonHeap& heap, Address object) {
  using cpython::Kind;
  std::optional<std::int64_t> length;
  if (heap.is(object, Kind::list) || heap.is(object, Kind::tuple) || heap.is(object, Kind::dict) ||
      is_instance(heap, object, "collections.deque")) {
    length = heap.field<std::int64_t>(object, 0);
  } else if (is_instance(heap, object, "set") || is_instance(heap, object, "frozenset")) {
    length = heap.field<std::int64_t>(object, 8);
  } else if (heap.has_type(object, "range")) {
    length = heap.integer(heap.field(object, 24));
  }
  const auto has_own = [&](const char* method) {
    return heap.has_type(class_member(heap, object, method), "function");
  };
  return length && !has_own("__len__") && !has_own("__bool__") ? length : std::nullopt;
}

// c10::TensorImpl has a pointer back to its Python object, and after it the number of dimensions,
// ten words for the sizes and strides, the offset and the number of elements. The pointer and that
// number confirm the layout.
std::optional<std::vector<std::int64_t>> sizes_in(const PythonHeap& heap, Address impl,
                                                  Address object) {
  constexpr std::uint64_t max_inline = 5;
  constexpr std::uint64_t max_dimensions = 16;
  Address slot = impl + 40;
  while ((heap.load(slot) & ~Address{1}) != object) {
    if ((slot += 8) > impl + 64) return std::nullopt;
  }
  const auto count = heap.load<std::uint64_t>(slot + 8);
  if (count > max_dimensions) return std::nullopt;
  const Address first = count <= max_inline ? slot + 16 : heap.load(slot + 16);
  std::vector<std::int64_t> sizes(count);
  std::uint64_t elements = 1;
  for (std::size_t index = 0; index < count; ++index)
    elements *= sizes[index] = heap.load<std::int64_t>(first + 8 * index);
  return elements == heap.load<std::uint64_t>(slot + 104) ? std::optional{sizes} : std::nullopt;
}

std::optional<std::vector<std::int64_t>> shape_of(const PythonHeap& heap, Address object) {
  if (!is_instance(heap, object, "torch._C.TensorBase") &&
      !is_instance(heap, object, "torch._C._TensorBase"))
    return std::nullopt;
  // In older releases a flag comes before the tensor.
  const Address first = heap.field(object, 0);
  for (const Address impl : {first, heap.field(object, 8)}) {
    if (auto sizes = attempt([&] { return sizes_in(heap, impl, object); }).value_or(std::nullopt))
      return sizes;
  }
  return std::nullopt;
}

// Of PyTorch's own samplers and datasets, whose __len__ is known.
std::optional<std::int64_t> items_in(const PythonHeap& heap, Address object, int depth = 0) {
  constexpr int max_depth = 6;
  if (object == 0 || depth == max_depth) return std::nullopt;
  if (const auto length = length_of(heap, object)) return length;
  if (const auto shape = shape_of(heap, object); shape && !shape->empty()) return shape->front();
  const auto defined = definition_of(heap, class_member(heap, object, "__len__"));
  if (!defined || defined->file.find("/torch/utils/data/") == std::string::npos)
    return std::nullopt;
  const auto own = [&](const char* name) { return attribute_of(heap, object, name); };
  const auto items_of = [&](const char* name) { return items_in(heap, own(name), depth + 1); };
  if (heap.has_type(object, "DataLoader")) {
    if (heap.integer(own("_dataset_kind")) != 0) return std::nullopt;  // It is iterable.
    return items_of(heap.has_type(own("batch_sampler"), "NoneType") ? "sampler" : "batch_sampler");
  }
  if (heap.has_type(object, "BatchSampler")) {
    const auto samples = items_of("sampler");
    const std::int64_t size = heap.integer(own("batch_size")).value_or(0);
    if (!samples || *samples < 0 || size <= 0) return std::nullopt;
    return *samples / size + (*samples % size > 0 && heap.integer(own("drop_last")) == 0 ? 1 : 0);
  }
  if (heap.has_type(object, "DistributedSampler")) return heap.integer(own("num_samples"));
  if (heap.has_type(object, "RandomSampler") && !heap.has_type(own("_num_samples"), "NoneType"))
    return heap.integer(own("_num_samples"));
  if (heap.has_type(object, "RandomSampler") || heap.has_type(object, "SequentialSampler"))
    return items_of("data_source");
  if (heap.has_type(object, "Subset")) return items_of("indices");
  const auto tensors =
      heap.has_type(object, "TensorDataset") ? heap.items(own("tensors")) : std::nullopt;
  return tensors && tensors->length > 0 ? items_in(heap, heap.item(*tensors, 0), depth + 1)
                                        : std::nullopt;
}

}  // namespace

std::map<std::string, std::string> plain_values_of(const PythonHeap& heap, Address object,
                                                   const std::string& path) {
  if (const auto text = scalar_text(heap, object)) return {{path, *text}};
  if (const auto length = length_of(heap, object))
    return {{length_name(path), std::to_string(*length)}};
  if (const auto shape = shape_of(heap, object))
    return {{shape_name(path), fmt::format("[{}]", fmt::join(*shape, ", "))}};
  if (!is_instance(heap, object, "DataLoader")) return {{path, not_none}};
  std::map<std::string, std::string> values{{loader_name(path), "True"}};
  if (const auto batches = items_in(heap, object))
    values[length_name(path)] = std::to_string(*batches);
  return values;
}

}  // namespace ddpdiag
