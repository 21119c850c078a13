// Which CUDA and NCCL functions wait for the GPU, and which only may; and how a GPU is named.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A native frame of the CUDA runtime, the driver or NCCL.
bool is_gpu_frame(const Frame& frame);
bool is_in_cuda(const Thread& thread);

// The shim's name for cudaMemcpy in that direction, and for cudaMemcpyAsync to pageable memory.
inline constexpr std::string_view copy_to_host = "a copy to the host";

// It returns only when the work before it has finished. A launch, an allocation or a copy to the
// device can take seconds for other reasons, and then return with that work unfinished.
bool must_wait_for_gpu(std::string_view function);

// It launches a kernel. At a kernel's first use that may wait for the whole device, to load it.
bool is_launch(std::string_view function);
bool loads_kernels_lazily(const Process& process);

inline constexpr std::string_view failed_remapping =
    "it could not set a bad row of its memory aside";

// Why the driver holds a GPU's clock down, for a sentence.
namespace clock_limit {
inline constexpr std::string_view heat = "heat";
inline constexpr std::string_view power_brake = "its power supply";
inline constexpr std::string_view hardware = "a hardware slowdown";
inline constexpr std::string_view power_cap = "its power limit";
inline constexpr std::string_view setting = "a clock setting";
}  // namespace clock_limit

// Nothing without a `limit`, or near the highest clock: a GPU at work is usually at some limit.
std::optional<Reading> held_clock(const std::string& gpu, double clock, double highest,
                                  std::string_view limit);

// The one spelling of a GPU's PCI address: "0000:3b:00".
std::string pci_address(unsigned domain, unsigned bus, unsigned device);
// From NCCL's `busId`.
std::string pci_address_of_nccl(std::uint64_t bus_id);
// From a text that starts with "00000000:3B:00.0" or "3b:00". Empty if it does not.
std::string leading_pci_address(std::string_view text);

}  // namespace ddpdiag
