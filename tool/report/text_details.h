// What --verbose adds to the text report: every wait, and the stacks of ranks that differ.
#pragma once

#include <string>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

std::string render_details(const JobDiagnosis& job);

}  // namespace ddpdiag
