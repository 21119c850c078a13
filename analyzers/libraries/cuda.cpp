#include "analyzers/libraries/cuda.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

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

std::optional<Reading> held_clock(const std::string& gpu, double clock, double highest,
                                  std::string_view limit) {
  if (limit.empty() || clock <= 0 || clock >= 0.9 * highest) return std::nullopt;
  return Reading{Sign::clock_held, gpu, clock / highest, std::string{limit}};
}

std::string pci_address(unsigned domain, unsigned bus, unsigned device) {
  return fmt::format("{:04x}:{:02x}:{:02x}", domain, bus, device);
}

// NCCL reads the digits of "0000:3b:00.0" as one number.
std::string pci_address_of_nccl(std::uint64_t bus_id) {
  return pci_address(static_cast<unsigned>(bus_id >> 20), bus_id >> 12 & 0xff, bus_id >> 4 & 0xff);
}

std::string leading_pci_address(std::string_view text) {
  std::array<unsigned, 3> parts{};
  std::size_t count = 0;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); count < parts.size(); ++at) {
    const auto [next, error] = std::from_chars(at, end, parts.at(count++), 16);
    if (error != std::errc{}) return {};
    at = next;
    if (at == end || *at != ':') break;
  }
  if (count == 1) return {};
  return count == 2 ? pci_address(0, parts[0], parts[1])
                    : pci_address(parts[0], parts[1], parts[2]);
}

}  // namespace ddpdiag
