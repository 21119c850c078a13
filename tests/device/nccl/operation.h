// Collectives, sends and receives, and how their data moves between ranks.
#pragma once

#include <nccl.h>

#include <span>

#include "nccl/links.h"

namespace device::nccl {

enum class Kind {
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
  send,
  receive,
};

struct Operation {
  Kind kind;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  int root = 0;  // or the peer of a send or receive
  ncclRedOp_t reduction = ncclSum;

  [[nodiscard]] bool point_to_point() const { return kind == Kind::send || kind == Kind::receive; }
  [[nodiscard]] bool reduces() const {
    return kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::reduce_scatter;
  }
};

// Runs the operations of one group together, so that sends and receives cannot block each other.
// Returns when the peers have run theirs; if those disagree in kind, count, type or root, it hangs.
void exchange(Links& links, int rank, int size, std::span<const Operation> operations);

}  // namespace device::nccl
