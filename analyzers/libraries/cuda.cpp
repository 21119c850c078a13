#include "analyzers/libraries/cuda.h"

#include <algorithm>

namespace ddpdiag {

bool is_gpu_frame(const Frame& frame) {
  constexpr std::string_view prefixes[] = {"cuda", "__cuda", "cuStream", "nccl"};
  return frame.file.find("/libcuda") != std::string::npos ||
         std::ranges::any_of(prefixes, [&](auto one) { return frame.function.starts_with(one); });
}

bool is_in_cuda(const Thread& thread) {
  return std::any_of(thread.native.begin(), std::ranges::find(thread.native, false, &Frame::native),
                     is_gpu_frame);
}

bool must_wait_for_gpu(std::string_view function) {
  constexpr std::string_view prefixes[] = {"cudaDeviceSynchronize", "cudaStreamSynchronize",
                                           "cudaEventSynchronize", copy_to_host};
  return std::ranges::any_of(prefixes, [&](auto one) { return function.starts_with(one); });
}

bool is_launch(std::string_view function) { return function.find("LaunchKernel") != function.npos; }

bool loads_kernels_lazily(const Process& process) {
  const auto found = process.environment.find("CUDA_MODULE_LOADING");
  return found == process.environment.end() || found->second != "EAGER";
}

bool is_sticky_cuda_error(int code) {
  // ECC, NVLink, an illegal address, a timeout, an assert, and the faults from 714 to 719.
  constexpr int codes[] = {214, 220, 700, 702, 710, 714, 715, 716, 717, 718, 719};
  return std::ranges::count(codes, code) > 0;
}

}  // namespace ddpdiag
