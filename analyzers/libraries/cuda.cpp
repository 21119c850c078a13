#include "analyzers/libraries/cuda.h"

#include <algorithm>

namespace ddpdiag {

bool is_gpu_frame(const Frame& frame) {
  constexpr std::string_view prefixes[] = {"cuda", "__cuda", "cuStream", "nccl"};
  return frame.file.find("/libcuda") != std::string::npos ||
         std::ranges::any_of(prefixes, [&](auto one) { return frame.function.starts_with(one); });
}

bool must_wait_for_gpu(std::string_view function) {
  constexpr std::string_view prefixes[] = {"cudaDeviceSynchronize", "cudaStreamSynchronize",
                                           "cudaEventSynchronize"};
  return std::ranges::any_of(prefixes, [&](auto one) { return function.starts_with(one); });
}

}  // namespace ddpdiag
