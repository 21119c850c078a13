#include "analyzers/libraries/nccl.h"

namespace ddpdiag {

bool may_finish_alone(const Communicator& communicator, const Call& call) {
  if (communicator.backend != "nccl") return false;
  const bool is_root = call.op.peer == communicator.group_rank;
  switch (call.op.kind) {
    case OpKind::send:
      return true;
    case OpKind::broadcast:
    case OpKind::scatter:
      return is_root || call.op.peer < 0;
    case OpKind::reduce:
    case OpKind::gather:
      return !is_root;
    default:
      return false;
  }
}

bool connects_first(const Call& call) { return call.seq == 1; }

bool is_peers_error(const Incident& error) {
  constexpr int nccl_remote_error = 6;
  return error.function.starts_with("nccl") && error.code == nccl_remote_error;
}

bool routes_differ(const Call& one, const Call& other) {
  return one.route != CallRoute::unknown && other.route != CallRoute::unknown &&
         (one.route == CallRoute::pair) != (other.route == CallRoute::pair);
}

}  // namespace ddpdiag
