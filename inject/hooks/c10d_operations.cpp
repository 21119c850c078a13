#include "inject/hooks/c10d_operations.h"

#include <algorithm>
#include <limits>

#include "inject/hooks/hook.h"
#include "inject/shared/packed_shape.h"

namespace ddpdiag::inject {
namespace {

// PyTorch's stable C ABI reads a tensor, so that its layout does not matter.
template <typename Value>
class TensorField {
 public:
  explicit constexpr TensorField(const char* getter) : getter_{getter} {}

  bool read(const at::Tensor& tensor, Value& value) {
    // Old releases lack the getters, and a search at every call would take milliseconds.
    if (missing_.load(std::memory_order_relaxed)) return false;
    const auto get = found_.get<std::int32_t (*)(const at::Tensor*, Value*)>(getter_, nullptr);
    if (get == nullptr) missing_ = true;
    return get != nullptr && get(&tensor, &value) == 0;
  }

 private:
  const char* getter_;
  NextFunction found_;
  std::atomic<bool> missing_{};
};

constinit TensorField<std::int64_t> numel{"aoti_torch_get_numel"};
constinit TensorField<std::int32_t> dtype{"aoti_torch_get_dtype"};
constinit TensorField<std::int64_t> dimensions{"aoti_torch_get_dim"};
constinit TensorField<std::int64_t*> sizes{"aoti_torch_get_sizes"};

std::int64_t count_of(const at::Tensor& tensor) {
  std::int64_t count = 0;
  return numel.read(tensor, count) ? count : -1;
}

bool differ_in_size(const TensorLists& lists) {
  if (lists.size() != 1 || lists[0].empty()) return false;
  const std::int64_t first = count_of(lists[0][0]);
  return std::ranges::any_of(lists[0],
                             [&](const at::Tensor& one) { return count_of(one) != first; });
}

}  // namespace

std::int64_t Shares::unit() const noexcept {
  const std::int64_t whole = tensors.size() == 1 ? count_of(tensors[0]) : -1;
  if (rows == nullptr || rows->empty() || whole <= 0) return whole;
  std::uint64_t all_rows = 0;
  for (const std::int64_t count : *rows) all_rows += count;
  return all_rows != 0 && whole % all_rows == 0 ? static_cast<std::int64_t>(whole / all_rows) : -1;
}

std::int64_t Shares::of(std::size_t peer, std::size_t size, std::int64_t unit) const noexcept {
  if (rows == nullptr) return tensors.size() == size ? count_of(tensors[peer]) : unit;
  if (unit < 0) return -1;
  if (rows->empty()) return unit / static_cast<std::int64_t>(size);
  std::int64_t count = 0;
  return rows->size() == size && !__builtin_mul_overflow((*rows)[peer], unit, &count) ? count : -1;
}

Described& Described::exchanging(const Shares& in, const Shares& out) noexcept {
  if (in.rows != nullptr && in.rows->empty() && out.rows->empty()) return *this;
  op.count = -1;
  op.flags |= ring::ragged;
  sent = in;
  expected = out;
  return *this;
}

Described& Described::gathering(const Tensors& own, const TensorLists& all) noexcept {
  if (!differ_in_size(all)) return *this;
  op.flags |= ring::ragged;
  sent = {own};
  expected = {all[0]};
  return *this;
}

Described& Described::scattering(const TensorLists& all, const Tensors& own) noexcept {
  gathering(own, all);
  std::swap(sent, expected);
  return *this;
}

Described& Described::of(std::span<const at::Tensor> tensors) noexcept {
  for (const at::Tensor& tensor : tensors) {
    std::int64_t count = 0;
    if (!numel.read(tensor, count)) return *this;
    op.count = std::max<std::int64_t>(op.count, 0) + count;
    std::int32_t type = 0;
    if (op.type < 0 && dtype.read(tensor, type)) {
      op.type = static_cast<std::int8_t>(type);
    }
  }
  return *this;
}

Described& Described::of(const TensorLists& lists) noexcept {
  for (const Tensors& tensors : lists) of(tensors);
  return *this;
}

Described& Described::passing(const at::Tensor& tensor) noexcept {
  std::int64_t count = 0;
  std::int64_t* first = nullptr;
  if (!dimensions.read(tensor, count) || count < 2 || !sizes.read(tensor, first)) return *this;
  const std::span<const std::int64_t> all{first, static_cast<std::size_t>(count)};
  shape = pack_shape(all);
  shape_elements = 1;
  for (const std::int64_t size : all) shape_elements *= size;
  return *this;
}

Described& Described::by(const c10d::ReduceOp& reduction) noexcept {
  constexpr std::uint8_t last_reduction = 8;
  if (reduction.operation <= last_reduction) {
    op.reduction = static_cast<std::int8_t>(reduction.operation);
  }
  return *this;
}

Described& Described::at(std::int64_t peer, int with_tag) noexcept {
  if (peer >= 0 && peer <= std::numeric_limits<std::int32_t>::max()) {
    op.peer = static_cast<std::int32_t>(peer);
  }
  tag = with_tag;
  return *this;
}

}  // namespace ddpdiag::inject
