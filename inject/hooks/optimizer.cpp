// torch.optim has no C++ of its own, but runs each step inside a profiler's range of that name.
#include "inject/hooks/hook.h"
#include "inject/hooks/torch_abi.h"
#include "inject/record/pace.h"
#include "inject/record/recorder.h"

namespace ddpdiag::inject {

struct RangeHandle {
  void* range;
};

namespace {

void note_range(std::string_view name) noexcept {
  Recorder* running = recorder();
  if (running != nullptr && name.starts_with("Optimizer.step#")) note_optimizer_steps(*running);
}

}  // namespace

#define RANGE_HOOK(String, parameters)                                                   \
  DDPDIAG_CXX_HOOK(Returned<RangeHandle>, enter_range_##String,                          \
                   "_ZN5torch8autograd8profiler25record_function_enter_newE" parameters, \
                   (const String& name, const void* arguments), note_range(name.view()); \
                   return next(name, arguments))

RANGE_HOOK(NewString, "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E")
RANGE_HOOK(OldString, "RKSsRKSt8optionalISsE")

#undef RANGE_HOOK

}  // namespace ddpdiag::inject
