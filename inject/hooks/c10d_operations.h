// Reads what ranks must agree on out of the arguments of c10d's methods.
#pragma once

#include <span>

#include "inject/hooks/torch_abi.h"
#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;

// Builds an Operation: `Described{Kind::reduce}.of(tensors).by(reduction).at(root)`.
struct Described {
  ring::Operation op;
  int tag = 0;
  bool is_routed = false;  // The backend chooses between communicators for it.

  explicit Described(ring::Kind kind) noexcept { op.kind = kind; }

  // The type of the first tensor, and the elements of all.
  Described& of(std::span<const at::Tensor> tensors) noexcept;
  Described& of(const at::Tensor& tensor) noexcept { return of({&tensor, 1}); }
  Described& of(const TensorLists& lists) noexcept;

  // A method that is given one tensor for each local device works on the first.
  Described& of_first(const Tensors& tensors) noexcept {
    return tensors.empty() ? *this : of(tensors.front());
  }

  Described& uncounted_if(bool ranks_may_differ) noexcept {
    if (ranks_may_differ) op.count = -1;
    return *this;
  }

  Described& within(std::int64_t own_timeout) noexcept {
    if (own_timeout > 0) op.flags |= ring::timed;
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
