#include "analyzers/job/wait_certainty.h"

#include <algorithm>

#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/pytorch.h"

namespace ddpdiag {
namespace {

struct AwaitedCall {
  const Call* call = nullptr;
  bool on_gpu = false;
};

// In order.
std::vector<AwaitedCall> awaited_calls(const Trace& trace, std::vector<std::uint64_t> orders) {
  std::ranges::sort(orders);
  std::vector<AwaitedCall> awaited;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      // The awaited ones are among the latest.
      for (auto call = calls->items().rbegin();
           call != calls->items().rend() && awaited.size() < orders.size(); ++call) {
        if (std::ranges::binary_search(orders, call->order))
          awaited.push_back({&*call, communicator.backend == "nccl"});
        if (call->order < orders.front()) break;
      }
    }
  }
  std::ranges::sort(awaited, {}, [](const AwaitedCall& one) { return one.call->order; });
  return awaited;
}

// NCCL leaves the waiting to the GPU, but for a barrier and for the first call, which connects.
bool holds_host(const Process& process, const AwaitedCall& awaited, bool entering) {
  if (!awaited.on_gpu) return !entering;
  if (awaited.call->op.kind == OpKind::barrier) return true;
  return entering ? connects_first(*awaited.call) : waits_block_on_nccl(process);
}

bool is_synchronising(const Thread& thread) {
  const auto python = std::ranges::find(thread.native, false, &Frame::native);
  return std::any_of(thread.native.begin(), python,
                     [](const Frame& frame) { return must_wait_for_gpu(frame.function); });
}

// c10d's calls launch kernels too, as a barrier does to fill its tensor. Only the stack shows that.
bool may_be_loading(const Member& member, const Thread& thread, const Wait& wait) {
  constexpr Seconds longest_launch = 1;
  const auto launches = [](const Frame& frame) {
    return frame.function.ends_with("cudaLaunchKernel");
  };
  const bool is_launching = wait.kind == WaitKind::device
                                ? wait.calls.empty() && is_launch(wait.detail)
                                : wait.entering && std::ranges::any_of(thread.native, launches);
  return is_launching && member.snapshot->taken_at - wait.since > longest_launch &&
         loads_kernels_lazily(*member.process);
}

Wait on_whole_device(Wait wait, const Trace& trace) {
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        if (call.state == CallState::pending && call.launch.ticket != 0)
          wait.calls.push_back(call.order);
      }
    }
  }
  if (wait.detail.empty()) wait.detail = "the launch of a kernel";
  return wait;
}

}  // namespace

Blocked judge_recorded_wait(const Member& member, const Thread& thread, const Wait& wait) {
  const Process& process = *member.process;
  if (may_be_loading(member, thread, wait))
    return {&thread, on_whole_device(wait, process.trace), Doubt::loading};
  Blocked blocked{&thread, wait, Doubt::none};
  if (wait.kind == WaitKind::device && must_wait_for_gpu(wait.detail)) {
    blocked.must_finish = wait.calls;
  } else if (wait.kind == WaitKind::calls) {
    for (const AwaitedCall& awaited : awaited_calls(process.trace, wait.calls)) {
      if (holds_host(process, awaited, wait.entering))
        blocked.must_finish.push_back(awaited.call->order);
    }
  }
  if (may_time_out(member, wait)) {
    blocked.doubt = Doubt::timeout;
  } else if (blocked.must_finish.empty() && wait.kind != WaitKind::create) {
    blocked.doubt = Doubt::may_block;
  }
  return blocked;
}

Blocked judge_inferred_wait(const Process& process, const Thread& thread, Wait wait) {
  Blocked blocked{&thread, std::move(wait)};
  // With the shim, a wait that must hold would have been recorded, and autograd's would be too.
  const bool has_shim = process.trace.source == TraceSource::shim;
  if (thread.wait || (has_shim && blocked.wait.kind == WaitKind::device)) return blocked;
  if (is_synchronising(thread)) {
    blocked.must_finish = blocked.wait.calls;
  } else {
    // A thread that is still at the line of a call waits at least for the last one made there.
    for (const AwaitedCall& awaited : awaited_calls(process.trace, blocked.wait.calls)) {
      const bool holds =
          awaited.on_gpu ? holds_host(process, awaited, true) : waits_for_own_process(thread);
      if (holds && same_place(process.trace.site(awaited.call->site), thread.python))
        blocked.must_finish = {awaited.call->order};
    }
  }
  if (!blocked.must_finish.empty()) blocked.doubt = Doubt::none;
  return blocked;
}

}  // namespace ddpdiag
