#include "tool/report/text.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "analyzers/machine/origins.h"
#include "analyzers/model/words.h"
#include "tool/report/attempts.h"
#include "tool/report/escape.h"
#include "tool/report/fork_phrases.h"
#include "tool/report/origin.h"
#include "tool/report/pace_phrases.h"
#include "tool/report/phrases.h"
#include "tool/report/process_stacks.h"
#include "tool/report/text_details.h"

namespace ddpdiag {
namespace {

constexpr std::size_t page_width = 100;
constexpr std::size_t table_width = 120;
constexpr std::size_t max_rows = 6;
constexpr std::size_t max_source_length = 60;
constexpr std::size_t max_short_list = 3;

constexpr const char* bold = "1";
constexpr const char* bold_red = "1;31";
constexpr const char* bold_green = "1;32";
constexpr const char* bold_yellow = "1;33";

std::string clipped(std::string_view text) {
  return text.size() <= max_source_length
             ? printable(text)
             : printable(text.substr(0, max_source_length - 3)) + "...";
}

using Cells = std::array<std::string, 6>;

Cells cells_of(const Finding& finding, const Row& row) {
  const Location place = row.location.value_or(Location{});
  return {printable(ranks_text(row)), printable(values_beside(finding, row)),
          printable(row.action),      printable(row.arguments),
          printable(place_text(row)), clipped(place.source)};
}

std::string line_of(std::string_view indent, std::span<const std::string> cells,
                    std::span<const std::size_t> widths = {}) {
  std::string line{indent};
  for (std::size_t column = 0; column < cells.size(); ++column) {
    const std::size_t width = widths.empty() ? cells[column].size() : widths[column];
    if (width > 0) line += fmt::format("{:{}}  ", cells[column], width);
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

std::vector<std::string> side_by_side(const Finding& finding, const std::vector<const Row*>& rows) {
  std::array<std::size_t, std::tuple_size_v<Cells>> widths{};
  for (const Row* row : rows) {
    std::ranges::transform(
        cells_of(finding, *row), widths, widths.begin(),
        [](const std::string& cell, std::size_t width) { return std::max(cell.size(), width); });
  }
  std::vector<std::string> lines;
  lines.reserve(rows.size());
  for (const Row* row : rows) lines.push_back(line_of("    ", cells_of(finding, *row), widths));
  return lines;
}

std::vector<std::string> one_above_the_other(const Finding& finding,
                                             const std::vector<const Row*>& rows) {
  std::vector<std::string> lines;
  for (const Row* row : rows) {
    const Cells cells = cells_of(finding, *row);
    lines.push_back(line_of("    ", std::span{cells}.first(4)));
    if (!cells[4].empty()) lines.push_back(line_of("        ", std::span{cells}.last(2)));
  }
  return lines;
}

class Page {
 public:
  explicit Page(TextStyle style) : style_{style} {}

  void job(const Report& report) {
    const JobDiagnosis& job = report.diagnosis.job;
    headline(job);
    paragraph(origin_line(report), "", "  ");
    if (!job.test.empty()) paragraph("In the test " + job.test, "");
    paragraph(aftermath_of(report.diagnosis, job), "");
    if (job.findings.empty()) {
      text_ += '\n';
      paragraph(state_sentences(job), "");
    }
    for (const Finding& one : job.findings)
      finding(name_of(one.cause), one, style_.verbose || &one == &job.root_cause(), true);
    slowdowns(job, job.findings.empty());
    proof(job);
    if (!job.unknowns.empty()) text_ += '\n';
    const std::size_t shown = shown_of(job.unknowns.size(), max_short_list);
    for (std::size_t index = 0; index < shown; ++index)
      paragraph("Note: " + job.unknowns[index], "", "      ");
    more(job.unknowns.size() - shown, "note");
    if (style_.verbose) text_ += render_details(job);
  }

  void slowdowns(const JobDiagnosis& job, bool first_in_full) {
    for (const Slowdown& one : job.pace.slowdowns)
      finding(name_of(one.cause), as_finding(one),
              std::exchange(first_in_full, false) || style_.verbose, false);
  }

  void other_jobs(const Diagnosis& diagnosis) {
    const std::vector<JobDiagnosis>& jobs = diagnosis.other_jobs;
    if (jobs.empty()) return;
    std::vector<const JobDiagnosis*> wrong;
    for (const JobDiagnosis& job : jobs) {
      if (went_wrong(job) || !job.findings.empty()) wrong.push_back(&job);
    }
    text_ += fmt::format("\n{} seen, {} with a fault{}\n", counted(jobs.size(), "other job"),
                         wrong.size(), wrong.empty() ? "." : ":");
    const std::size_t shown = shown_of(wrong.size(), max_short_list);
    for (const JobDiagnosis* job : std::span{wrong}.last(shown)) {
      const std::string why = job->findings.empty()
                                  ? ""
                                  : fmt::format(", {}: {}", name_of(job->root_cause().cause),
                                                job->root_cause().summary);
      paragraph(
          fmt::format("{}{}{}{}", job->test.empty() ? "" : job->test + ": ", name_of(job->verdict),
                      has_recovered(diagnosis, *job) ? " (recovered)" : "", why),
          "  ", "    ");
    }
    more(wrong.size() - shown, "job");
  }

  std::string take() { return std::move(text_); }

 private:
  [[nodiscard]] std::size_t shown_of(std::size_t count, std::size_t limit) const {
    return style_.verbose ? count : std::min(count, limit);
  }

  void more(std::size_t count, std::string_view noun) {
    if (count > 0)
      text_ +=
          fmt::format("    ... and {} (--verbose)\n", counted(count, fmt::format("more {}", noun)));
  }

  [[nodiscard]] std::string painted(const char* colour, std::string_view text) const {
    return style_.colour ? fmt::format("\x1b[{}m{}\x1b[0m", colour, text) : std::string{text};
  }

  // Each line is escaped by itself, since a CI runner reads commands at the start of any line.
  void paragraph(std::string_view words, std::string_view indent, std::string_view hanging = {},
                 const char* colour = nullptr) {
    if (hanging.empty()) hanging = indent;
    for (; !words.empty(); indent = hanging) {
      const std::size_t room = page_width - indent.size();
      std::size_t length = words.size() <= room ? words.size() : words.rfind(' ', room);
      if (length == std::string_view::npos || length == 0)
        length = std::min(words.find(' ', room), words.size());
      const std::string line = printable(words.substr(0, length));
      text_ += fmt::format("{}{}\n", indent, colour != nullptr ? painted(colour, line) : line);
      words.remove_prefix(std::min(length + 1, words.size()));
    }
  }

  void proof(const JobDiagnosis& job) {
    constexpr std::size_t max_steps = 4;
    const std::vector<std::string> lines = proof_lines(job);
    if (lines.empty()) return;
    const std::size_t shown = shown_of(lines.size() - 1, max_steps);
    std::string words = "Proof:";
    for (const std::string& step : std::span{lines}.first(shown)) words += ' ' + step;
    if (shown + 1 < lines.size()) words += " ... (--verbose).";
    text_ += '\n';
    paragraph(words + ' ' + lines.back(), "", "       ");
  }

  void headline(const JobDiagnosis& job) {
    std::string verdict{name_of(job.verdict)};
    std::ranges::transform(verdict, verdict.begin(),
                           [](char letter) { return letter - 'a' + 'A'; });
    const bool mild = job.verdict == Verdict::stalled || !went_wrong(job);
    const bool clean = job.verdict == Verdict::healthy && job.findings.empty();
    text_ += "ddpdiag: " + painted(clean ? bold_green : mild ? bold_yellow : bold_red, verdict);
    if (job.likely_deadlock) text_ += ", likely a deadlock";
    text_ += idle_clause(job);
    if (job.verdict == Verdict::healthy && !clean) text_ += ", but its calls were mispaired";
    if (clean && !job.pace.slowdowns.empty()) text_ += ", but " + painted(bold_yellow, "slow");
    if (!job.ranks.empty()) text_ += fmt::format(" ({})", printable(job_makeup(job)));
    text_ += '\n';
  }

  // The culprits' rows are the last to be left out.
  [[nodiscard]] std::vector<const Row*> rows_to_show(const Finding& finding,
                                                     std::size_t most) const {
    std::vector<const Row*> rows;
    rows.reserve(finding.rows.size());
    for (const Row& row : finding.rows) rows.push_back(&row);
    if (shown_of(rows.size(), most) == rows.size()) return rows;
    std::stable_partition(rows.begin(), rows.end(), [&](const Row* row) {
      return finding.culprits.contains(row->ranks.front());
    });
    rows.resize(most);
    return rows;
  }

  // Returns the lines that it showed. Rows that are too wide take two lines each.
  std::vector<Location> table(const Finding& finding) {
    std::vector<const Row*> rows = rows_to_show(finding, max_rows);
    std::vector<std::string> lines = side_by_side(finding, rows);
    if (std::ranges::any_of(lines, [](const auto& line) { return line.size() > table_width; })) {
      rows = rows_to_show(finding, max_rows / 2);
      lines = one_above_the_other(finding, rows);
    }
    if (!rows.empty() || finding.fork) text_ += '\n';
    if (!finding.heading.empty()) paragraph(finding.heading, "  ");
    if (finding.fork)
      text_ +=
          line_of("  ", std::array{printable(parted_at(finding)), clipped(finding.fork->source)}) +
          '\n';
    for (const std::string& line : lines) text_ += line + '\n';
    more(finding.rows.size() - rows.size(), "row");
    std::vector<Location> quoted;
    quoted.reserve(rows.size() + 1);
    if (finding.fork) quoted.push_back(*finding.fork);
    for (const Row* row : rows) quoted.push_back(row->location.value_or(Location{}));
    return quoted;
  }

  // The most telling line, when the table does not have it.
  void first_line(const Finding& finding, const std::vector<Location>& quoted) {
    if (finding.locations.empty()) return;
    const Location& first = finding.locations.front();
    const auto same = [&](const Location& other) {
      return other.file == first.file && other.line == first.line;
    };
    if (std::ranges::any_of(quoted, same)) return;
    Cells cells = cells_of(finding, {.location = first});
    cells.front() = printable(owner_of(first));
    text_ += '\n' + line_of("    ", cells) + '\n';
  }

  void finding(std::string_view cause, const Finding& finding, bool in_full, bool has_origin) {
    text_ += '\n';
    paragraph(fmt::format("{}{}: {}", in_full ? "" : "Also ", cause, finding.summary), "", "  ",
              in_full ? bold : nullptr);
    if (!in_full) return;
    first_line(finding, table(finding));
    if (!finding.evidence.empty()) text_ += '\n';
    for (const std::string& sentence : finding.evidence) paragraph(sentence, "  ");
    text_ += '\n';
    if (has_origin) paragraph(origin_sentence(finding), "  ", "          ");
    paragraph("Fix: " + finding.fix, "  ", "       ");
  }

  TextStyle style_;
  std::string text_;
};

}  // namespace

TextStyle style_for(int fd, bool verbose) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  const bool refused = (no_colour != nullptr && no_colour[0] != '\0') ||
                       (terminal != nullptr && std::string_view{terminal} == "dumb");
  return {isatty(fd) == 1 && !refused, verbose};
}

std::string render_slowdowns(const JobDiagnosis& job, TextStyle style) {
  Page page{style};
  page.slowdowns(job, true);
  return page.take();
}

std::string render_text(const Report& report, TextStyle style) {
  Page page{style};
  page.job(report);
  page.other_jobs(report.diagnosis);
  return page.take() + process_stacks_text(report, style.verbose);
}

}  // namespace ddpdiag
