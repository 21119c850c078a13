#include "tool/report/metrics.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <sstream>

#include "analyzers/model/words.h"
#include "tool/report/pace_phrases.h"
#include "tool/system/file.h"
#include "tool/text/utf8.h"

namespace ddpdiag {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : valid_utf8(value)) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

// By their labels.
using Series = std::map<std::string, double>;

std::string job_gauge(const std::string& job, std::string_view name, std::string_view help,
                      const Series& all) {
  if (all.empty()) return "";
  std::string text = fmt::format("# HELP ddpdiag_{0} {1}\n# TYPE ddpdiag_{0} gauge\n", name, help);
  for (const auto& [labels, value] : all)
    text += fmt::format("ddpdiag_{}{{{}{}{}}} {}\n", name, job, labels.empty() ? "" : ",", labels,
                        value);
  return text;
}

bool holds_only_metrics(const std::string& path) {
  const std::optional<std::string> text = read_file(path, 1 << 28);
  if (!text) return errno == ENOENT;
  std::istringstream lines{*text};
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("ddpdiag_") && !line.starts_with("# HELP ddpdiag_") &&
        !line.starts_with("# TYPE ddpdiag_"))
      return false;
  }
  return true;
}

}  // namespace

void write_metrics_file(const std::string& path, std::string_view metrics) {
  constexpr int max_links = 40;
  std::filesystem::path target{path};
  std::error_code ignored;
  for (int links = 0; links < max_links && is_symlink(target, ignored); ++links)
    target = target.parent_path() / read_symlink(target, ignored);
  if (!holds_only_metrics(path))
    throw Error{fmt::format("{} is no file of ddpdiag's metrics, and stays as it is", path)};
  write_file_atomically(target, metrics);
}

std::string render_metrics(const MetricsJob& job, const JobDiagnosis& judged,
                           const JobDiagnosis& measured, std::int64_t unix_time) {
  Series verdicts;
  for (const Verdict verdict :
       {Verdict::unknown, Verdict::healthy, Verdict::stalled, Verdict::deadlock, Verdict::failed})
    verdicts[label("verdict", name_of(verdict))] = verdict == judged.verdict ? 1 : 0;
  Series findings;
  for (const Finding& finding : judged.findings)
    findings[label("cause", name_of(finding.cause))] = 1;
  Series losses;
  RankSet slow;
  for (const SlowCause cause :
       {SlowCause::slow_rank, SlowCause::uneven_work, SlowCause::input_bound})
    losses[label("cause", name_of(cause))] = 0;
  for (const Slowdown& slowdown : measured.pace.slowdowns) {
    double& loss = losses[label("cause", name_of(slowdown.cause))];
    loss = std::max(loss, slowdown.lost_share);
    slow.insert(slowdown.culprits);
  }
  Series steps, step_times, waits, slow_ranks, culprits;
  for (const RankProcess& rank : measured.ranks) {
    const std::string labels =
        label("host", rank.snapshot->host) + ',' + label("rank", std::to_string(rank.rank));
    slow_ranks[labels] = slow.contains(rank.rank) ? 1 : 0;
    culprits[labels] =
        !judged.findings.empty() && judged.root_cause().culprits.contains(rank.rank) ? 1 : 0;
    const RankPace* pace = pace_of_rank(measured, rank.rank);
    if (pace == nullptr) continue;
    if (pace->step) steps[labels] = static_cast<double>(*pace->step);
    if (pace->step_time) step_times[labels] = *pace->step_time;
    if (pace->waiting) waits[labels] = *pace->waiting;
  }
  const std::string job_labels = label("job_name", job.name) + ',' + label("job_id", job.id);
  const auto gauge = [&](std::string_view name, std::string_view help, const Series& all) {
    return job_gauge(job_labels, name, help, all);
  };
  return gauge("verdict", "1 for the verdict on the job.", verdicts) +
         gauge("finding", "1 for the cause of each finding.", findings) +
         gauge("idle_seconds", "The time since the job made progress.",
               measured.idle ? Series{{"", *measured.idle}} : Series{}) +
         gauge("lost_ratio", "The share of its time that the job loses to a slowdown.", losses) +
         gauge("rank_step", "The steps that a rank has made.", steps) +
         gauge("rank_step_seconds", "The time of a rank's recent steps.", step_times) +
         gauge("rank_waiting_ratio",
               "The share of its recent time in which a rank waited for others.", waits) +
         gauge("rank_slow", "1 for a rank that the others wait for again and again.", slow_ranks) +
         gauge("rank_culprit", "1 for a rank that the first finding blames.", culprits) +
         gauge("updated_timestamp_seconds", "When these figures were taken.",
               {{"", static_cast<double>(unix_time)}});
}

}  // namespace ddpdiag
