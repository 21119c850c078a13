// The part of ci.h that only renders.
#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/report/ci.h"
#include "tool/report/escape.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

// GitHub shows no more than this many of a kind for one step.
constexpr std::size_t most_annotations = 10;

std::string place_properties(const Location& location, std::string_view workspace) {
  std::string_view file = location.file;
  while (workspace.ends_with('/')) workspace.remove_suffix(1);
  if (!workspace.empty() && file.starts_with(fmt::format("{}/", workspace))) {
    file.remove_prefix(workspace.size() + 1);
  }
  if (file.starts_with("./")) file.remove_prefix(2);
  return fmt::format("file={},line={},", escape_workflow_property(file), location.line);
}

// The most telling line carries the whole finding, and the others point to it.
void annotate(std::vector<std::string>& commands, const JobDiagnosis& job, const Finding& finding,
              std::string_view workspace) {
  const auto add = [&](std::string_view level, std::string_view place, std::string_view message) {
    commands.push_back(fmt::format("::{} {}title=ddpdiag%3A {}::{}\n", level, place,
                                   name_of(finding.cause), escape_workflow_message(message)));
  };
  std::string message;
  for (const std::string& line : finding_lines(finding)) message += printable(line) + '\n';
  if (!job.test.empty()) message += "In the test " + printable(job.test) + '\n';
  message.pop_back();

  const auto& locations = finding.locations;
  add(went_wrong(job) ? "error" : "warning",
      locations.empty() ? "" : place_properties(locations.front(), workspace), message);
  for (std::size_t i = 1; i < locations.size(); ++i) {
    add("notice", place_properties(locations[i], workspace),
        fmt::format("A line of {}: {}", printable(owner_of(locations[i])),
                    printable(finding.summary)));
  }
}

}  // namespace

std::string render_annotations(const Report& report, std::string_view workspace) {
  std::vector<std::string> commands;
  for (const JobDiagnosis* job : all_jobs(report.diagnosis)) {
    for (const Finding& finding : job->findings) annotate(commands, *job, finding, workspace);
    if (job->findings.empty() && went_wrong(*job)) {
      commands.push_back(
          fmt::format("::error title=ddpdiag::{}\n", verdict_sentence(job->verdict)));
    }
  }
  commands.resize(std::min(commands.size(), most_annotations));
  std::string out;
  for (const std::string& command : commands) out += command;
  return out;
}

}  // namespace ddpdiag
