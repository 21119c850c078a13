#include "nccl/fault.h"

#include <algorithm>

#include "core/fault.h"
#include "nccl/failure.h"

namespace device::nccl {
namespace {

bool is_hit(const Operation& op, const FaultSetting& setting, int rank, int size) {
  if (op.point_to_point()) return setting.cuts(rank, op.root);
  return size > 1 && std::max(setting.a, setting.b) < size;
}

}  // namespace

Fault fault_for(std::span<const Operation> operations, int rank, int size, uint64_t earlier) {
  const std::string_view text = environment(kFaultVariable);
  if (text.empty()) return Fault::none;
  const auto parsed = parse_fault(text);
  if (!parsed) throw Failure{ncclInvalidUsage, kFaultUsage};
  const FaultSetting& setting = *parsed;
  const auto hit = [&](const Operation& op) { return is_hit(op, setting, rank, size); };
  if (earlier < setting.after || std::none_of(operations.begin(), operations.end(), hit)) {
    return Fault::none;
  }
  return setting.loses_peer && rank != setting.a ? Fault::remote_error : Fault::stall;
}

}  // namespace device::nccl
