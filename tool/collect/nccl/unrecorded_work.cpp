#include "tool/collect/nccl/unrecorded_work.h"

#include <algorithm>
#include <set>

namespace ddpdiag {
namespace {

struct RecordedUse {
  std::size_t communicators = 0;
  std::uint64_t last_order = 0;
};

// Of the NCCL calls after the one with that order. The ring does not say where in memory a
// communicator is, so only their numbers can be compared.
RecordedUse recorded_use(const Trace& trace, std::uint64_t after) {
  RecordedUse use{.last_order = after};
  for (const Communicator& communicator : trace.communicators) {
    if (communicator.backend != "nccl" || communicator.state == CommunicatorState::closed) continue;
    constexpr int whole_group = -1;
    std::set<int> routes;
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        if (call.order <= after) continue;
        routes.insert(call.route == CallRoute::pair ? call.op.peer : whole_group);
        use.last_order = std::max(use.last_order, call.order);
      }
    }
    if (after == 0 && communicator.collective_count > 0) routes.insert(whole_group);
    use.communicators += routes.size();
  }
  return use;
}

}  // namespace

std::optional<Seconds> UnrecordedWork::add_look(const Trace& trace, const NcclMotion& motion,
                                                Seconds now) {
  const RecordedUse lately = recorded_use(trace, last_order_);
  last_order_ = lately.last_order;
  if (motion.moved > lately.communicators) seen_at_ = now;

  // All that shows of a graph is that waits for the GPU keep ending.
  const std::uint64_t gpu_waits = trace.marks.empty() ? 0 : trace.marks.back().gpu_waits;
  const bool may_be_in_graphs =
      motion.may_have_graphs && (seen_at_ || motion.held > recorded_use(trace, 0).communicators);
  if (may_be_in_graphs && gpu_waits > gpu_waits_.value_or(gpu_waits)) seen_at_ = now;
  gpu_waits_ = gpu_waits;
  return seen_at_;
}

}  // namespace ddpdiag
