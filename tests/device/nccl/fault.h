// The hardware fault that a test asks for through the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace device {

constexpr const char* kFaultVariable = "SIMULATED_DEVICE_FAULT";
constexpr const char* kFaultUsage =
    "SIMULATED_DEVICE_FAULT is not 'stall-link A B [after N]' or 'lose-peer A [after N]'";

struct FaultSetting {
  bool loses_peer = false;
  int a = -1;
  int b = -1;          // the same as `a` for a lost peer
  uint64_t after = 0;  // the launches on each communicator that are spared

  // Whether it lies between these two ranks of a communicator.
  [[nodiscard]] bool cuts(int rank, int peer) const {
    return (a == rank || a == peer) && (b == rank || b == peer);
  }
};

// None if the text is malformed.
std::optional<FaultSetting> parse_fault(std::string_view text);

}  // namespace device
