#include "analyzers/libraries/xids.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analyzers/libraries/cuda.h"
#include "analyzers/model/words.h"

namespace ddpdiag {

XidMeaning meaning_of_xid(const Reading& xid) {
  using enum XidKind;
  constexpr std::pair<int, XidMeaning> known[] = {
      {8, {unclear, "it stopped processing"}},
      {13, {program, "a kernel ran a bad instruction or went out of bounds"}},
      {31, {program, "a kernel used a bad address"}},
      {32, {unclear, "its commands were corrupt"}},
      {43, {program, "it stopped a program that had faulted"}},
      {45, {harmless, "it cleaned up after a program"}},
      {46, {hardware, "it stopped processing and needs a reset"}},
      {48, {hardware, "its memory had an error that ECC cannot correct"}},
      {54, {hardware, "its auxiliary power is not connected"}},
      {61, {unclear, "a micro-controller gave a warning"}},
      {62, {hardware, "a micro-controller halted"}},
      {63, {harmless, "it set a row of its memory aside"}},
      {64, {hardware, failed_remapping}},
      {69, {unclear, "its graphics engine was given a bad command"}},
      {74, {hardware, "an NVLink failed"}},
      {79, {hardware, "it has fallen off the bus"}},
      {92, {harmless, "ECC corrects many errors"}},
      {93, {harmless, "its InfoROM is worn"}},
      {94, {hardware, "a memory error ended one program"}},
      {95, {hardware, "a memory error reached all of its programs"}},
      {106, {harmless, "a test message"}},
      {107, {harmless, "a test message"}},
      {109, {unclear, "a switch between contexts timed out"}},
      {110, {hardware, "it had a security fault"}},
      {119, {hardware, "its firmware did not answer"}},
      {120, {hardware, "its firmware failed"}},
      {121, {harmless, "its link to the CPU corrected an error"}},
      {136, {hardware, "a link could not be set up"}},
      {137, {program, "a kernel used a bad address in another GPU's memory"}},
      {140, {hardware, "it did not recover from a memory error"}},
      {143, {hardware, "it failed to start"}},
      {154, {harmless, "the driver's advice for its recovery changed"}},
      {155, {hardware, "an NVLink was taken down"}},
      {156, {hardware, "it retired one of its parts"}},
      {158, {hardware, "it timed out for good"}},
      {167, {hardware, "its PCIe link timed out"}},
      {169, {hardware, "a micro-controller halted"}},
      {171, {hardware, "its DRAM had an error that ECC cannot correct"}},
      {172, {hardware, "its SRAM had an error that ECC cannot correct"}}};
  // From NVLink 5 on, each layer of the link has a number, and the line says how bad it is.
  if (xid.value >= 144 && xid.value <= 150) {
    const XidKind kind = holds(xid.detail, " Nonfatal") ? harmless
                         : holds(xid.detail, " Fatal")  ? hardware
                                                        : unclear;
    return {kind, "an NVLink had an error"};
  }
  const auto* found = std::ranges::find(known, xid.value, &std::pair<int, XidMeaning>::first);
  return found == std::end(known) ? XidMeaning{} : found->second;
}

std::string_view meaning_of_sxid(const Reading& sxid) {
  // The thousands name the unit of the switch.
  constexpr std::pair<int, std::string_view> units[] = {
      {11, "a port's ingress failed"}, {12, "a port's egress failed"},
      {15, "its routing failed"},      {19, "a link's transport layer failed"},
      {20, "a link went down"},        {22, "a link's controller failed"},
      {23, "its crossbar failed"},     {24, "its tracking of requests failed"}};
  for (const auto& [unit, text] : units) {
    if (std::floor(sxid.value / 1000) == unit) return text;
  }
  return {};
}

}  // namespace ddpdiag
