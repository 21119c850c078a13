// How `report` and `attach` hand over a report. Printing comes last: a reader such as `head` closes
// the pipe, which ends ddpdiag.
#pragma once

#include <functional>
#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

// Saves to `folder`, if one is given, and to the CI system. `print` gets the path to point at, or
// an empty one. It is called even if saving failed, and then that Error is thrown.
void save_then_print(const std::string& folder, const Report& report,
                     const std::function<void(const std::string& saved_path)>& print);

}  // namespace ddpdiag
