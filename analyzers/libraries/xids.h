// What the numbers mean that NVIDIA's driver gives its errors: a GPU's Xids, an NVSwitch's SXids.
#pragma once

#include <cstdint>
#include <string_view>

#include "analyzers/model/machine.h"

namespace ddpdiag {

enum class XidKind : std::uint8_t {
  harmless,  // A notice, or the clean-up after another error.
  program,   // Usually a kernel's own fault.
  unclear,
  hardware,  // Or its firmware. No program should be able to cause it.
};

struct XidMeaning {
  XidKind kind = XidKind::unclear;
  std::string_view text;  // Empty for a number that the table lacks.
};

XidMeaning meaning_of_xid(const Reading& xid);
// Empty for a number that the table lacks.
std::string_view meaning_of_sxid(const Reading& sxid);

}  // namespace ddpdiag
