// GitHub-flavoured Markdown, for a step summary, a pull request or a bug report.
#pragma once

#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

std::string render_markdown(const Report& report);

}  // namespace ddpdiag
