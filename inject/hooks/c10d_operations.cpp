#include "inject/hooks/c10d_operations.h"

#include <limits>

#include "inject/hooks/hook.h"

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

}  // namespace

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
