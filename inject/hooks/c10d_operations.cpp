#include "inject/hooks/c10d_operations.h"

#include <limits>

#include "inject/hooks/hook.h"

namespace ddpdiag::inject {
namespace {

// PyTorch's stable C ABI reads a tensor, so that its layout does not matter.
template <typename Value>
bool read_tensor(NextFunction& found, const char* name, const at::Tensor& tensor, Value& value) {
  const auto read = found.get<std::int32_t (*)(const at::Tensor*, Value*)>(name, nullptr);
  return read != nullptr && read(&tensor, &value) == 0;
}

constinit NextFunction get_numel;
constinit NextFunction get_dtype;

}  // namespace

Described& Described::of(std::span<const at::Tensor> tensors) noexcept {
  for (const at::Tensor& tensor : tensors) {
    std::int64_t count = 0;
    if (!read_tensor(get_numel, "aoti_torch_get_numel", tensor, count)) return *this;
    op.count = std::max<std::int64_t>(op.count, 0) + count;
    std::int32_t type = 0;
    if (op.type < 0 && read_tensor(get_dtype, "aoti_torch_get_dtype", tensor, type)) {
      op.type = static_cast<std::int8_t>(type);
    }
  }
  return *this;
}

Described& Described::of(const TensorLists& lists) noexcept {
  for (const Tensors& tensors : lists) of(tensors);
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
