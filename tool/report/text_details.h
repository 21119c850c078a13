// What --verbose adds to the text report: every wait, and the stacks of ranks that differ.
#pragma once

#include <string>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Of a DataLoader worker, or another process that a culprit waits for.
struct AwaitedStack {
  Rank rank = 0;
  std::string role;  // "DataLoader worker 4242".
  Stack stack;       // Without the frames that it inherited at a fork.
};

// The first few.
std::vector<AwaitedStack> awaited_stacks(const JobDiagnosis& job);

std::string render_details(const JobDiagnosis& job);

}  // namespace ddpdiag
