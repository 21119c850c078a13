// One self-contained page. It has no script and loads nothing.
#pragma once

#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

std::string render_html(const Report& report);

}  // namespace ddpdiag
