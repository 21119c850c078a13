// torch.optim has no C++ of its own, but runs each step inside a profiler's range of that name.
#include "inject/hooks/hook.h"
#include "inject/hooks/torch_abi.h"
#include "inject/record/pace.h"
#include "inject/record/recorder.h"

namespace ddpdiag::inject {

struct RangeHandle {
  void* range;
};

DDPDIAG_CXX_HOOK(
    Returned<RangeHandle>, enter_range,
    "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_string"
    "IcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E",
    (const NewString& name, const void* arguments), Recorder* running = recorder();
    if (running != nullptr && name.view().starts_with("Optimizer.step#"))
        note_optimizer_steps(*running);
    return next(name, arguments))

}  // namespace ddpdiag::inject
