#include "analyzers/model/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// The format is described in inject/shared/packed_shape.h.
std::vector<std::int64_t> unpack_shape(std::uint32_t packed, std::int64_t elements) {
  constexpr std::uint32_t max_dimensions = 5;
  std::uint32_t count = 1;
  std::uint32_t left_out = packed & 15;
  while (left_out >= count) left_out -= count++;
  if (count < 2 || count > max_dimensions) return {elements};
  const std::uint32_t width = 28 / (count - 1);
  std::vector<std::int64_t> sizes;
  std::int64_t product = 1;
  for (packed >>= 4; sizes.size() + 1 < count; packed >>= width)
    product *= sizes.emplace_back((packed & ((1U << width) - 1)) + 1);
  if (elements % product != 0) return {elements};
  sizes.insert(sizes.begin() + left_out, elements / product);
  return sizes;
}

}  // namespace

std::vector<std::int64_t> passed_shape(const Operation& op, int group_size) {
  if (op.count < 0) return {};
  if (op.kind != OpKind::all_gather) return unpack_shape(op.shape, op.count);
  if (group_size <= 0 || op.count % group_size != 0) return {op.count};
  return unpack_shape(op.shape, op.count / group_size);
}

std::string tensor_text(const Operation& op, int group_size) {
  const std::vector<std::int64_t> sizes = passed_shape(op, group_size);
  std::string shape = sizes.empty()       ? ""
                      : sizes.size() == 1 ? with_commas(sizes.front())
                                          : fmt::format("[{}]", fmt::join(sizes, ", "));
  if (op.type == DataType::unknown) return shape;
  return (shape.empty() ? "" : shape + " x ") + name_of(op.type);
}

}  // namespace ddpdiag
