#include "tool/report/origin.h"

#include <fmt/chrono.h>

#include <ctime>

namespace ddpdiag {

Origin origin_of(const Report& report) {
  if (report.snapshots.empty()) return {};
  const auto& ranks = report.diagnosis.job.ranks;
  const Snapshot& snapshot = ranks.empty() ? report.snapshots.front() : *ranks.front().snapshot;
  Origin origin{.host = snapshot.host, .command = snapshot.command};
  const std::time_t moment = snapshot.unix_time;
  if (std::tm time{}; moment > 0 && gmtime_r(&moment, &time) != nullptr)
    origin.time = fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", time);
  if (origin.command.empty() && !ranks.empty()) origin.command = ranks.front().process->command;
  return origin;
}

std::string short_command(const std::vector<std::string>& command) {
  constexpr std::size_t max_length = 160;
  std::string line;
  for (const std::string& word : command) {
    const bool is_path =
        word.starts_with('/') && !word.ends_with('/') && word.find(' ') == std::string::npos;
    line += (line.empty() ? "" : " ") + word.substr(is_path ? word.rfind('/') + 1 : 0);
    if (line.size() > max_length) return line.substr(0, max_length) + "...";
  }
  return line;
}

std::string origin_line(const Report& report) {
  auto [line, host, command] = origin_of(report);
  if (line.empty() && command.empty()) return "";
  if (!line.empty()) line.replace(line.find('T'), 1, " ").replace(line.size() - 1, 1, " UTC");
  if (!host.empty()) line += (line.empty() ? "On " : " on ") + host;
  if (!line.empty() && !command.empty()) line += ": ";
  return line + short_command(command);
}

}  // namespace ddpdiag
