#include "tool/report/ci.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "tool/report/escape.h"
#include "tool/report/markdown.h"
#include "tool/report/redacted_report.h"
#include "tool/report/tell.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool is_in_ci() { return variable("GITHUB_ACTIONS") == "true"; }

void publish_to_ci(const Report& report) {
  if (!is_in_ci()) return;
  const RedactedReport safe{report};
  const std::string annotations = render_annotations(safe.get(), variable("GITHUB_WORKSPACE"));
  // A command must start a line, and the job may have left one open.
  if (!annotations.empty()) write_all(STDERR_FILENO, '\n' + annotations);

  const std::string path = variable("GITHUB_STEP_SUMMARY");
  if (path.empty()) return;
  const std::string summary = '\n' + render_markdown(safe.get());
  const Descriptor file{open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
  if (!file || !write_all(file.get(), summary)) {
    tell(errno_error("cannot write the step summary to " + path).what());
  }
}

}  // namespace ddpdiag
