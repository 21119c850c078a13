// The CUDA errors after which every call in the context fails, by their numbers in cudaError_t.
#pragma once

#include <algorithm>
#include <array>

namespace ddpdiag {

constexpr bool is_sticky_cuda_error(int code) {
  // ECC, NVLink, a contained fault, an illegal address, a timeout, an assert, a kernel's other
  // faults, leaked tensor memory, a client that MPS ended, and another device's fault.
  constexpr std::array codes{214, 220, 226, 700, 702, 710, 714, 715,
                             716, 717, 718, 719, 721, 810, 911};
  return std::find(codes.begin(), codes.end(), code) != codes.end();
}

}  // namespace ddpdiag
