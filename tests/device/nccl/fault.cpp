#include "nccl/fault.h"

#include <algorithm>
#include <sstream>
#include <string>

#include "nccl/failure.h"

namespace device::nccl {
namespace {

// "stall-link A B" or "lose-peer A", and optionally "after N".
struct Setting {
  bool loses_peer = false;
  int a = -1;
  int b = -1;
  uint64_t after = 0;
};

Setting parse(std::string_view text) {
  std::istringstream words{std::string{text}};
  Setting setting;
  std::string kind;
  words >> kind >> setting.a;
  setting.loses_peer = kind == "lose-peer";
  setting.b = setting.a;
  if (!setting.loses_peer) words >> setting.b;
  bool valid = words && (setting.loses_peer || kind == "stall-link");
  if (std::string word; words >> word) {
    valid = valid && word == "after" && words >> setting.after && !(words >> word);
  }
  expect(valid && setting.a >= 0 && setting.b >= 0, ncclInvalidUsage,
         "SIMULATED_DEVICE_FAULT is not 'stall-link A B [after N]' or 'lose-peer A [after N]'");
  return setting;
}

bool is_hit(const Operation& op, const Setting& setting, int rank, int size) {
  if (!op.point_to_point()) return size > 1 && std::max(setting.a, setting.b) < size;
  const auto is_an_end = [&](int candidate) { return candidate == rank || candidate == op.root; };
  return is_an_end(setting.a) && is_an_end(setting.b);
}

}  // namespace

Fault fault_for(std::span<const Operation> operations, int rank, int size, uint64_t earlier) {
  const std::string_view text = environment("SIMULATED_DEVICE_FAULT");
  if (text.empty()) return Fault::none;
  const Setting setting = parse(text);
  const auto hit = [&](const Operation& op) { return is_hit(op, setting, rank, size); };
  if (earlier < setting.after || std::none_of(operations.begin(), operations.end(), hit)) {
    return Fault::none;
  }
  return setting.loses_peer && rank != setting.a ? Fault::remote_error : Fault::stall;
}

}  // namespace device::nccl
