// set_timeout() on the newer NCCL class. The other backends write it to options that the shim
// reads. In each of them a collective that is under way keeps the timeout that it was made with.
#include "inject/hooks/hook.h"
#include "inject/record/recorder.h"

namespace ddpdiag::inject {
namespace {

void note_timeout(const void* backend, std::int64_t milliseconds) {
  Recorder* running = recorder();
  BackendRef* known = running ? running->groups.by_backend.find(key_of(backend)) : nullptr;
  if (known != nullptr) store(known->given_timeout, milliseconds);
}

}  // namespace

DDPDIAG_CXX_HOOK(
    void, nccl2_set_timeout,
    "_ZN4c10d5nccl216ProcessGroupNCCL10setTimeoutENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE",
    (void* backend, std::int64_t milliseconds), next(backend, milliseconds);
    note_timeout(backend, milliseconds))

}  // namespace ddpdiag::inject
