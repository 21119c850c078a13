// A one-rank NCCL and a Gloo that do next to nothing and hold no descriptor, under the names that
// the shim hooks. What a call to them costs, or does wrong, is the shim's doing.
#pragma once

#include <nccl.h>

#include <cstdint>
#include <vector>

#include "inject/hooks/torch_abi.h"

#define NULL_GLOO "_ZN4c10d16ProcessGroupGloo"
#define NULL_POINTER_END "6detail34intrusive_target_default_null_typeIS3_EEEE"

namespace null_gloo {

using ddpdiag::inject::WorkPointer;

// clang-format off
void construct(void* group, void* store, int rank, int size, void* options)
    __asm__(NULL_GLOO "C1ERKN3c1013intrusive_ptrINS_5StoreENS1_" NULL_POINTER_END "iiNS2_INS0_7OptionsENS5_ISA_EEEE");
void destroy(void* group) __asm__(NULL_GLOO "D1Ev");
WorkPointer all_reduce(void* group, std::vector<at::Tensor>& tensors, const c10d::AllreduceOptions& options)
    __asm__(NULL_GLOO "9allreduceERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE");
void enqueue(void* group, WorkPointer& work)
    __asm__(NULL_GLOO "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_" NULL_POINTER_END);
void finish(void* work) __asm__(NULL_GLOO "9AsyncWork14finishWorkGlooEv");
bool wait(void* work, std::int64_t milliseconds)
    __asm__("_ZN4c10d4Work4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE");
// clang-format on

}  // namespace null_gloo
