// JUnit XML: a test case for each job, which CI systems show beside the project's own tests.
#pragma once

#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

std::string render_junit(const Report& report);

}  // namespace ddpdiag
