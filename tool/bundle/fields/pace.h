// The stored fields of times and stack samples.
#pragma once

#include "analyzers/model/profile.h"
#include "analyzers/model/trace.h"
#include "tool/bundle/fields/field.h"

namespace ddpdiag::stored {

void fields(Is<Profile> auto& value, auto&& visit) {
  FIELD(stacks);
  FIELD(samples);
}

void columns(const CallStart& /*tag*/, auto&& visit) {
  COLUMN("order", order);
  COLUMN("time", time);
  COLUMN("thread", thread);
  COLUMN("duration", duration);
  COLUMN("waited", waited);
}

void columns(const PaceMark& /*tag*/, auto&& visit) {
  COLUMN("time", time);
  COLUMN("waited", waited);
  COLUMN("on_gpu", on_gpu);
  COLUMN("gpu_waits", gpu_waits);
  COLUMN("calls", calls);
  COLUMN("steps", steps);
}

void columns(const SiteWait& /*tag*/, auto&& visit) {
  COLUMN("site", site);
  COLUMN("count", count);
  COLUMN("waited", waited);
}

void columns(const StackSample& /*tag*/, auto&& visit) {
  COLUMN("time", time);
  COLUMN("stack", stack);
  COLUMN("state", state);
  COLUMN("starved", starved);
  COLUMN("worker", worker);
}

}  // namespace ddpdiag::stored
