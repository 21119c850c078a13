#include "tool/report/run_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "analyzers/model/words.h"
#include "tool/report/json.h"
#include "tool/report/recurrence.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

using RunRow = std::array<std::string, 7>;

std::string recurrence_lines(const Recurrence& one) {
  const bool is_gpu = !one.pci_address.empty();
  std::string text =
      fmt::format("{} recurs: it is blamed in {} of {}, where chance gives {:.1f} (p = {:.1g}).\n",
                  printable(is_gpu ? fmt::format("GPU {} of {}", one.pci_address, one.host)
                                   : "Host " + one.host),
                  one.blamed, counted(one.trials, "comparable run"), one.expected, one.p_value);
  if (!one.constant_ranks.empty()) {
    text +=
        fmt::format("  It was {} each time, so the program may be the reason. Try another host.\n",
                    one.constant_ranks.text());
  }
  return text;
}

std::string where_of(const PastRun& run) {
  if (run.bad_gpus.size() == 1 && run.bad_hosts.size() == 1)
    return fmt::format("GPU {} of {}", run.bad_gpus[0].pci_address, run.bad_gpus[0].host);
  if (!run.bad_hosts.empty()) return listed(run.bad_hosts);
  if (run.culprits.empty()) return listed(run.hosts);
  return run.culprits.text() + (run.hosts.empty() ? "" : " on " + listed(run.hosts));
}

RunRow row_of(const PastRun& run) {
  std::string time = run.start.time.substr(0, run.start.time.rfind(':'));
  std::ranges::replace(time, 'T', ' ');
  const std::string host = run.start.host.empty() && !run.ranks_by_host.empty()
                               ? run.ranks_by_host.begin()->first
                               : run.start.host;
  const std::size_t others = run.ranks_by_host.size() - run.ranks_by_host.count(host);
  RunRow row{time,
             others > 0 ? fmt::format("{} +{}", host, others) : host,
             run.cause.empty() ? std::string{name_of(run.verdict)} : run.cause,
             run.has_finding ? std::string{name_of(run.origin)} : "",
             where_of(run),
             run.path,
             short_command(run.start.command)};
  for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
  return row;
}

std::string run_table(std::span<const PastRun> runs) {
  constexpr std::size_t widest = 120;
  std::vector<RunRow> rows{{"TIME (UTC)", "HOST", "CAUSE", "ORIGIN", "WHERE", "REPORT", "COMMAND"}};
  for (const PastRun& run : runs) rows.push_back(row_of(run));
  std::array<std::size_t, std::tuple_size_v<RunRow> - 1> widths{};
  for (const RunRow& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
  }
  std::string text;
  for (const RunRow& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      text += fmt::format("{:<{}}  ", row[column], widths[column]);
    text += row.back() + '\n';
  }
  return text;
}

nlohmann::ordered_json past_run_json(const PastRun& run) {
  nlohmann::ordered_json json{{"path", run.path}, {"verdict", name_of(run.verdict)}};
  if (!run.start.time.empty()) json["time"] = run.start.time;
  if (!run.start.host.empty()) json["host"] = run.start.host;
  if (!run.start.command.empty()) json["command"] = run.start.command;
  if (!run.cause.empty()) json["cause"] = run.cause;
  if (run.has_finding) json["origin"] = name_of(run.origin);
  json["culprit_ranks"] = std::vector<Rank>{run.culprits.begin(), run.culprits.end()};
  json["hosts"] = run.hosts;
  json["bad_hosts"] = run.bad_hosts;
  return json;
}

nlohmann::ordered_json recurrence_json(const Recurrence& one) {
  nlohmann::ordered_json json{
      {"host", one.host},       {"blamed", one.blamed},
      {"runs", one.trials},     {"expected", one.expected},
      {"p_value", one.p_value}, {"always_same_ranks", !one.constant_ranks.empty()}};
  if (!one.pci_address.empty()) json["pci_address"] = one.pci_address;
  return json;
}

}  // namespace

std::string run_list_text(std::span<const PastRun> runs) {
  const auto wrong = std::ranges::count_if(runs, &PastRun::went_wrong);
  std::string text =
      fmt::format("ddpdiag: {}, of which {} went wrong\n\n", counted(runs.size(), "run"),
                  wrong == 0 ? "none" : with_commas(wrong));
  const std::vector<Recurrence> recurrences = find_recurrences(runs);
  for (const Recurrence& one : recurrences) text += recurrence_lines(one);
  if (recurrences.empty()) text += "No host or GPU is blamed more often than chance explains.\n";
  return text + '\n' + run_table(runs);
}

std::string run_list_json(std::span<const PastRun> runs, const Report& leading) {
  auto json = nlohmann::ordered_json::parse(render_json(leading));
  json["runs"] = nlohmann::ordered_json::array();
  json["recurring"] = nlohmann::ordered_json::array();
  for (const PastRun& run : runs) json["runs"].push_back(past_run_json(run));
  for (const Recurrence& one : find_recurrences(runs))
    json["recurring"].push_back(recurrence_json(one));
  return json_text(json);
}

}  // namespace ddpdiag
