// Reads what ranks must agree on out of the arguments of c10d's methods.
#pragma once

#include <span>

#include "inject/hooks/torch_abi.h"
#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;

using RowCounts = std::vector<std::int64_t>;

// How one side of a call is shared out between the ranks of its group.
struct Shares {
  std::span<const at::Tensor> tensors;  // One for each rank, or one for all.
  const RowCounts* rows = nullptr;      // The one is cut into these, or evenly if there are none.

  // Elements, or -1.
  [[nodiscard]] std::int64_t of(std::size_t peer, std::size_t size,
                                std::int64_t unit) const noexcept;
  // What `of` needs to know of a tensor that is cut: the elements of a row, or of all.
  [[nodiscard]] std::int64_t unit() const noexcept;
};

// Builds an Operation: `Described{Kind::reduce}.of(tensors).by(reduction).at(root)`.
struct Described {
  ring::Operation op;
  int tag = 0;
  std::int64_t timeout = 0;  // Its own, in milliseconds, if positive.
  Shares sent;               // These two only if it is ragged.
  Shares expected;
  bool is_routed = false;   // The backend chooses between communicators for it.
  std::uint32_t shape = 0;  // Packed, of a tensor with that many elements.
  std::uint64_t shape_elements = 0;

  explicit Described(ring::Kind kind) noexcept { op.kind = kind; }

  // The type of the first tensor, and the elements of all.
  Described& of(std::span<const at::Tensor> tensors) noexcept;
  Described& of(const at::Tensor& tensor) noexcept { return of({&tensor, 1}); }
  Described& of(const TensorLists& lists) noexcept;

  // A method that is given one tensor for each local device works on the first.
  Described& of_first(const Tensors& tensors) noexcept {
    return tensors.empty() ? *this : of(tensors.front()).passing(tensors.front());
  }

  // The tensor that is this rank's part in the call.
  Described& passing(const at::Tensor& tensor) noexcept;
  Described& passing(const Tensors& tensors) noexcept {
    return tensors.size() == 1 ? passing(tensors.front()) : *this;
  }
  // 0 unless the count gives that tensor's elements, without which the shape cannot be unpacked.
  [[nodiscard]] std::uint32_t shape_in(int group_size) const noexcept {
    const int parts = op.kind == ring::Kind::all_gather ? group_size : 1;
    return shape_elements * parts == static_cast<std::uint64_t>(op.count) ? shape : 0;
  }

  // For all_to_all, whose total then differs from rank to rank.
  Described& exchanging(const Shares& in, const Shares& out) noexcept;
  // For a list with a tensor for each rank, which is gathered from `own` or scattered into it.
  Described& gathering(const Tensors& own, const TensorLists& all) noexcept;
  Described& scattering(const TensorLists& all, const Tensors& own) noexcept;

  Described& within(std::int64_t own_timeout) noexcept {
    if (own_timeout > 0) op.flags |= ring::timed;
    timeout = own_timeout;
    return *this;
  }

  Described& routed_if(bool has_pair_communicators) noexcept {
    is_routed = has_pair_communicators;
    return *this;
  }

  Described& by(const c10d::ReduceOp& reduction) noexcept;
  Described& at(std::int64_t peer, int with_tag = 0) noexcept;
};

}  // namespace ddpdiag::inject
