#include "tool/report/html/page.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "generated/report_css.h"
#include "tool/report/attempts.h"
#include "tool/report/details_text.h"
#include "tool/report/escape.h"
#include "tool/report/fork_phrases.h"
#include "tool/report/html/sections.h"
#include "tool/report/origin.h"
#include "tool/report/pace_phrases.h"
#include "tool/report/phrases.h"
#include "tool/system/version.h"

namespace ddpdiag {

bool html::holds_culprit(const JobDiagnosis& job, const RankSet& ranks) {
  return !job.findings.empty() && std::any_of(ranks.begin(), ranks.end(), [&](Rank rank) {
    return job.root_cause().culprits.contains(rank);
  });
}

namespace {

constexpr std::size_t most_items = 50;  // Of any list.

std::string section(std::string_view title, std::string_view body) {
  return body.empty() ? "" : fmt::format("<section><h2>{}</h2>\n{}</section>\n", title, body);
}

template <typename T>
std::string each(const std::vector<T>& items, auto render) {
  std::string out;
  for (std::size_t i = 0; i < std::min(items.size(), most_items); ++i) out += render(items[i]);
  return out;
}

std::string more(std::size_t count) {
  return count <= most_items ? ""
                             : fmt::format("<p class=note>{} more are in the JSON report.</p>",
                                           with_commas(count - most_items));
}

// Findings put names and code between backticks.
std::string prose(std::string_view text) {
  std::string out;
  for (;;) {
    const auto open = text.find('`');
    const auto close = open == std::string_view::npos ? open : text.find('`', open + 1);
    if (close == std::string_view::npos) return out + escape_markup(text);
    out += fmt::format("{}<code>{}</code>", escape_markup(text.substr(0, open)),
                       escape_markup(text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
}

std::string bullets(const std::vector<std::string>& sentences) {
  if (sentences.empty()) return "";
  const auto item = [](const std::string& text) { return "<li>" + prose(text) + "</li>"; };
  return fmt::format("<ul>{}</ul>{}\n", each(sentences, item), more(sentences.size()));
}

std::string finding_card(std::string_view cause, const Finding& finding) {
  const auto table_row = [&](const Row& row) {
    const bool guilty = !row.ranks.empty() && row.ranks.without(finding.culprits).empty();
    const std::string values =
        finding.values.empty()
            ? ""
            : fmt::format("<td><code>{}</code></td>", escape_markup(values_beside(finding, row)));
    return fmt::format(
        "<tr{}><th>{}</th>{}<td>{}</td><td>{}</td><td>{}</td><td><code>{}</code></td></tr>\n",
        guilty ? " class=culprit" : "", escape_markup(ranks_text(row)), values,
        escape_markup(row.action), escape_markup(row.arguments), escape_markup(place_text(row)),
        row.location ? escape_markup(row.location->source) : "");
  };
  std::string out = fmt::format("<article><h3><span class=cause>{}</span> {}</h3>\n", cause,
                                prose(finding.summary));
  if (finding.fork) {
    out += fmt::format("<p><b>{}</b> <code>{}</code></p>\n", escape_markup(parted_at(finding)),
                       escape_markup(finding.fork->source));
  }
  if (!finding.rows.empty()) {
    out += fmt::format("<div class=scroll><table><caption>{}</caption>{}</table></div>\n",
                       escape_markup(finding.heading), each(finding.rows, table_row));
  }
  out += bullets(finding.evidence);
  if (!finding.fix.empty()) out += "<p class=fix><b>Fix:</b> " + prose(finding.fix) + "</p>";
  return out + "</article>\n";
}

std::string job_overview(const Report& report, const JobDiagnosis& job, std::string_view heading) {
  const bool is_slow = job.verdict == Verdict::healthy && !job.pace.slowdowns.empty();
  std::string out = fmt::format(
      "<{0}><span class=\"verdict {1}\">{2}{3}</span> <span class=facts>{4}</span></{0}>\n",
      heading, is_slow ? "slow" : name_of(job.verdict), name_of(job.verdict),
      is_slow ? ", but slow" : "", escape_markup(job_facts(job)));
  const std::string origin = &job == &report.diagnosis.job ? origin_line(report) : "";
  for (const std::string& line : {origin, aftermath_of(report.diagnosis, job)}) {
    if (!line.empty()) out += "<p class=note>" + escape_markup(line) + "</p>\n";
  }
  if (!job.test.empty()) out += "<p>In the test <code>" + escape_markup(job.test) + "</code></p>\n";
  if (job.findings.empty()) out += fmt::format("<p>{}</p>\n", state_sentences(job));
  out +=
      each(job.findings, [](const Finding& one) { return finding_card(name_of(one.cause), one); });
  return out + more(job.findings.size()) + each(job.pace.slowdowns, [](const Slowdown& one) {
           return finding_card(name_of(one.cause), as_finding(one));
         });
}

// The lines around a location, as its rank's host had them.
std::map<int, std::string> lines_near(const JobDiagnosis& job, const Location& location) {
  std::map<int, std::string> lines;
  for (const RankProcess& rank : job.ranks) {
    if (rank.rank != location.rank) continue;
    const auto file = rank.snapshot->sources.lines.find(location.file);
    if (file == rank.snapshot->sources.lines.end()) continue;
    for (const auto& line : file->second) {
      if (std::abs(std::int64_t{line.first} - location.line) <= 3) lines.insert(line);
    }
  }
  lines.try_emplace(location.line, location.source);
  return lines;
}

// One figure for each file, with the ranks named beside their lines.
std::string excerpts(const JobDiagnosis& job) {
  struct Excerpt {
    std::string file;
    std::map<int, std::string> lines;
    std::map<int, RankSet> hits;
  };
  if (job.findings.empty() && job.pace.slowdowns.empty()) return "";
  std::vector<Excerpt> files;
  for (const Location& location :
       job.findings.empty() ? job.pace.slowdowns.front().locations : job.root_cause().locations) {
    auto file = std::ranges::find(files, location.file, &Excerpt::file);
    if (file == files.end()) file = files.insert(file, {.file = location.file});
    file->lines.merge(lines_near(job, location));
    file->hits[location.line].insert(location.rank);
  }
  return each(files, [](const Excerpt& excerpt) {
    std::string lines;
    std::int64_t next = excerpt.lines.begin()->first;
    for (const auto& [number, text] : excerpt.lines) {
      if (number != next) lines += "<span><i>&#8942;</i></span>";
      next = std::int64_t{number} + 1;
      const auto hit = excerpt.hits.find(number);
      const bool is_hit = hit != excerpt.hits.end();
      lines += fmt::format("<span{}><i>{}</i>{}{}</span>", is_hit ? " class=hit" : "", number,
                           escape_markup(text), is_hit ? "<b>" + hit->second.text() + "</b>" : "");
    }
    return fmt::format(
        "<figure class=source><figcaption><code>{}</code></figcaption><pre>{}</pre></figure>\n",
        escape_markup(excerpt.file), lines);
  });
}

std::string hosts(const JobDiagnosis& job) {
  std::map<std::string, RankSet> by_name;
  for (const RankProcess& rank : job.ranks) {
    if (!rank.snapshot->host.empty()) by_name[rank.snapshot->host].insert(rank.rank);
  }
  std::vector<std::pair<std::string, RankSet>> list{by_name.begin(), by_name.end()};
  std::ranges::sort(list, {}, [](const auto& host) { return host.second.front(); });
  std::stable_partition(list.begin(), list.end(),
                        [&](const auto& host) { return html::holds_culprit(job, host.second); });
  const std::string items = each(list, [&](const auto& host) {
    return fmt::format("<li{}><b>{}</b> {}</li>",
                       html::holds_culprit(job, host.second) ? " class=culprit" : "",
                       escape_markup(host.first), host.second.text());
  });
  return items.empty() ? "" : fmt::format("<ul class=hosts>{}</ul>{}", items, more(list.size()));
}

std::string chosen_ranks(const Report& report) {
  if (report.details == nullptr) return "";
  std::string out = "<pre class=details>";
  for (const std::string& line : details_lines(*report.details)) out += escape_markup(line) + '\n';
  return out + "</pre>\n";
}

std::string other_jobs(const Report& report) {
  const std::vector<JobDiagnosis>& jobs = report.diagnosis.other_jobs;
  std::vector<const JobDiagnosis*> order;
  order.reserve(jobs.size());
  for (const JobDiagnosis& job : jobs) order.push_back(&job);
  std::stable_partition(order.begin(), order.end(),
                        [](const JobDiagnosis* job) { return !job->findings.empty(); });
  return each(order, [&](const JobDiagnosis* job) { return job_overview(report, *job, "h3"); }) +
         more(jobs.size());
}

}  // namespace

std::string render_html(const Report& report) {
  const JobDiagnosis& job = report.diagnosis.job;
  const std::string pace = section("Pace", html::pace_plots(job));
  const bool has_findings = !job.findings.empty();
  const std::string body =
      job_overview(report, job, "h1") + (has_findings ? "" : pace) +
      section("Chosen ranks", chosen_ranks(report)) + section("Timeline", html::timeline(job)) +
      section("Who waits for whom", html::wait_graph(job)) +
      section("Proof", bullets(proof_lines(job))) + section("Source", excerpts(job)) +
      section("Stacks", html::stack_tree(job)) + (has_findings ? pace : "") +
      section("Not seen", bullets(job.unknowns)) + section("Hosts", hosts(job)) +
      section("Other jobs", other_jobs(report));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ddpdiag: {}</title>
<style>
{}</style>
</head>
<body>
<main>
{}<footer>ddpdiag {}</footer>
</main>
</body>
</html>
)",
                     job.findings.empty() ? name_of(job.verdict) : name_of(job.root_cause().cause),
                     report_css, body, build_version);
}

}  // namespace ddpdiag
