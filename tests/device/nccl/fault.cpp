#include "nccl/fault.h"

#include <sstream>
#include <string>

namespace device {

std::optional<FaultSetting> parse_fault(std::string_view text) {
  std::istringstream words{std::string{text}};
  FaultSetting fault;
  std::string kind;
  words >> kind >> fault.a;
  fault.loses_peer = kind == "lose-peer";
  fault.b = fault.a;
  if (!fault.loses_peer) words >> fault.b;
  bool valid = words && (fault.loses_peer || kind == "stall-link");
  if (std::string word; words >> word) {
    valid = valid && word == "after" && words >> fault.after && !(words >> word);
  }
  if (!valid || fault.a < 0 || fault.b < 0) return std::nullopt;
  return fault;
}

}  // namespace device
