// The stored fields of what was read of a machine.
#pragma once

#include "analyzers/model/machine.h"
#include "tool/bundle/fields/field.h"

namespace ddpdiag::stored {

constexpr auto names(Sign /*tag*/) {
  return std::to_array<std::string_view>(
      {"other",           "gpu_use",       "gpu_lost",        "gpu_silent",   "gpu_needs_reset",
       "memory_errors",   "nvlink_errors", "nvlink_failures", "clock_held",   "xid",
       "switch_error",    "port_down",     "port_flapped",    "port_errors",  "cpu_throttled",
       "memory_pressure", "io_pressure",   "disk_full",       "mount_silent", "disk_sleep",
       "disk_errors",     "host_failed"});
}
constexpr auto names(Timing /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "during_job", "other_time"});
}

void fields(Is<Reading> auto& value, auto&& visit) {
  FIELD(sign);
  FIELD(part);
  FIELD(value);
  FIELD(detail);
  FIELD(pids);
  FIELD(timing);
  FIELD(time);
  FIELD(source);
}

void fields(Is<KernelProgress> auto& value, auto&& visit) {
  FIELD(finished);
  FIELD(is_active);
}

}  // namespace ddpdiag::stored
