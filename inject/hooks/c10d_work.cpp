// c10d's Work objects: Gloo's completions, and the waits for them.
#include "inject/hooks/hook.h"
#include "inject/hooks/torch_abi.h"
#include "inject/record/recorder.h"

namespace ddpdiag::inject {
namespace {

using Wait = bool (*)(void* work, std::int64_t milliseconds);

[[gnu::flatten, gnu::hot]] void end_work(const void* work, ring::State state) {
  if (Recorder* running = recorder()) end_call(*running, call_of_work(*running, work), state);
}

// Gloo times a transfer from its wait, with the timeout that the group was made with: set_timeout()
// does not reach it. 0 if that is not short.
std::int64_t timeout_of_transfer(Recorder& running, const ring::Call& call) {
  GroupTables& groups = running.groups;
  const BackendRef* known =
      groups.by_backend.find(load(groups.backend_keys[call.group % ring::group_capacity]));
  const bool is_gloo =
      known != nullptr && known->get() != nullptr && known->slot->backend == ring::Backend::gloo;
  if (!is_gloo) return 0;
  const BackendRef as_made{*known, known->given_timeout};
  return as_made.has_short_timeout() ? as_made.given_timeout : 0;
}

ring::Wait wait_for_work(Recorder* running, const void* work, std::int64_t milliseconds) {
  if (running == nullptr || this_thread().c10d.call != 0) return {};
  const CallNumber number = call_of_work(*running, work);
  const ring::Call* call = pending_call(*running, number);
  if (call == nullptr) return {};
  if (milliseconds <= 0 && ring::is_transfer(call->op.kind))
    milliseconds = timeout_of_transfer(*running, *call);
  // The call's site serves: walking the stack again would double what a call costs.
  return {.kind = ring::WaitKind::call,
          .timed = milliseconds > 0,
          .site = call->site,
          .timeout = ring::as_timeout(milliseconds),
          .call = number};
}

[[gnu::flatten, gnu::hot]] bool wait_for_collective(Wait next, void* work,
                                                    std::int64_t milliseconds) {
  const WaitScope scope{recorder(), wait_for_work(recorder(), work, milliseconds)};
  return next(work, milliseconds);
}

// Gloo tells nobody that a send or a receive has ended until it is waited for.
bool wait_for_transfer(Wait next, void* work, std::int64_t milliseconds) {
  if (this_thread().c10d.call != 0) return next(work, milliseconds);
  struct Outcome {
    const void* work;
    ring::State state = ring::State::failed;
    ~Outcome() { end_work(work, state); }
  } outcome{work};
  const bool finished = wait_for_collective(next, work, milliseconds);
  if (finished) outcome.state = ring::State::finished;
  return finished;
}

// A work can finish before the call that made it returns, so it is bound when it is queued.
[[gnu::flatten, gnu::hot]] void note_queued(const WorkPointer& queued) {
  C10dContext& context = this_thread().c10d;
  context.reached_peers = true;
  if (Recorder* running = recorder()) bind_work(*running, queued.work, context.call);
}

}  // namespace

#define GLOO "_ZN4c10d16ProcessGroupGloo"
#define WAIT_HOOK(name, owner, how)                                                        \
  DDPDIAG_CXX_HOOK(bool, name, owner "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", \
                   (void* work, std::int64_t milliseconds), return how(next, work, milliseconds))

WAIT_HOOK(work_wait, "_ZN4c10d4Work", wait_for_collective)
WAIT_HOOK(nccl_work_wait, "_ZN4c10d16ProcessGroupNCCL8WorkNCCL", wait_for_collective)
WAIT_HOOK(send_wait, GLOO "8SendWork", wait_for_transfer)
WAIT_HOOK(recv_wait, GLOO "8RecvWork", wait_for_transfer)

DDPDIAG_CXX_HOOK(void, gloo_enqueue,
                 GLOO
                 "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_6detail34intrusive_target_"
                 "default_null_typeIS3_EEEE",
                 (void* backend, WorkPointer& work), note_queued(work);
                 next(backend, work))

// Before the real one, which wakes the waiter and may free the work.
DDPDIAG_CXX_HOOK(void, gloo_finish, GLOO "9AsyncWork14finishWorkGlooEv", (void* work),
                 end_work(work, ring::State::finished);
                 next(work))

DDPDIAG_CXX_HOOK(void, gloo_fail,
                 GLOO "9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE",
                 (void* work, const void* error), end_work(work, ring::State::failed);
                 next(work, error))

}  // namespace ddpdiag::inject
