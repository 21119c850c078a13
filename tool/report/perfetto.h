// The job's latest calls as a trace in Chrome's JSON format, which Perfetto opens.
#pragma once

#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

std::string render_perfetto(const Report& report);

}  // namespace ddpdiag
