#include "tool/report/markdown.h"

#include <fmt/core.h>

#include "analyzers/model/words.h"
#include "tool/report/attempts.h"
#include "tool/report/escape.h"
#include "tool/report/fork_phrases.h"
#include "tool/report/origin.h"
#include "tool/report/pace_phrases.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

// Not backticks, inside which nothing can be escaped.
std::string code(std::string_view text) {
  return text.empty() ? "" : fmt::format("<code>{}</code>", escape_markdown(text));
}

std::string bullets(const std::vector<std::string>& sentences) {
  std::string out;
  for (const std::string& sentence : sentences) out += "- " + escape_markdown(sentence) + '\n';
  return out.empty() ? out : out + '\n';
}

std::string finding_section(std::string_view cause, const Finding& finding) {
  std::string out = fmt::format("**{}**: {}\n\n", cause, escape_markdown(finding.summary));
  if (!finding.heading.empty()) out += escape_markdown(finding.heading) + "\n\n";
  if (finding.fork)
    out +=
        fmt::format("{} {}\n\n", escape_markdown(parted_at(finding)), code(finding.fork->source));
  if (!finding.rows.empty()) {
    out += "| Ranks | Doing | With | Where |\n|---|---|---|---|\n";
    for (const Row& row : finding.rows) {
      const std::string values = values_beside(finding, row);
      const std::string place = place_text(row);
      out +=
          fmt::format("| {}{}{} | {} | {} | {} |\n", row.ranks.ranges(),
                      row.shared.empty() ? "" : " (" + escape_markdown(row.shared) + ")",
                      values.empty() ? "" : ", with " + code(values), escape_markdown(row.action),
                      escape_markdown(row.arguments), place.empty() ? "" : code(place));
    }
    out += '\n';
  }
  out += bullets(finding.evidence);
  if (!finding.locations.empty()) {
    out += "| Line | Rank | Source |\n|---|---|---|\n";
    for (const Location& location : finding.locations) {
      out += fmt::format(
          "| {} | {} | {} |\n", code(fmt::format("{}:{}", location.file, location.line)),
          location.owner.empty() ? std::to_string(location.rank) : escape_markdown(location.owner),
          code(location.source));
    }
    out += '\n';
  }
  if (!finding.fix.empty()) out += "**Fix:** " + escape_markdown(finding.fix) + "\n\n";
  return out;
}

std::string job_section(const Report& report, const JobDiagnosis& job, std::string_view title) {
  std::string out =
      fmt::format("{}: {} ({})\n\n", title, name_of(job.verdict), escape_markdown(job_facts(job)));
  const std::string origin = &job == &report.diagnosis.job ? origin_line(report) : "";
  for (const std::string& line : {code(origin), aftermath_of(report.diagnosis, job)}) {
    if (!line.empty()) out += line + "\n\n";
  }
  if (!job.test.empty()) out += "In the test " + code(job.test) + "\n\n";
  if (job.findings.empty()) out += fmt::format("{}\n\n", state_sentences(job));
  for (const Finding& finding : job.findings)
    out += finding_section(name_of(finding.cause), finding);
  for (const Slowdown& slowdown : job.pace.slowdowns) {
    Finding finding = as_finding(slowdown);
    finding.rows.clear();
    out += finding_section(name_of(slowdown.cause), finding);
  }
  if (job.proof) out += "Proof:\n\n" + bullets(proof_lines(job));
  if (!job.unknowns.empty()) out += "Not seen:\n\n" + bullets(job.unknowns);
  return out;
}

}  // namespace

std::string render_markdown(const Report& report) {
  // GitHub drops a step summary of more than 1 MiB.
  constexpr int most_jobs = 20;
  std::string out = job_section(report, report.diagnosis.job, "## ddpdiag");
  int shown = 0;
  std::size_t left_out = report.diagnosis.other_jobs.size();
  for (const JobDiagnosis& job : report.diagnosis.other_jobs) {
    if ((went_wrong(job) || !job.findings.empty()) && shown++ < most_jobs) {
      out += job_section(report, job, "### Another job");
      --left_out;
    }
  }
  if (left_out > 0) out += fmt::format("Not shown: {}.\n", counted(left_out, "other job"));
  return out;
}

}  // namespace ddpdiag
