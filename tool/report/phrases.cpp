#include "tool/report/phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyzers/model/shape.h"
#include "analyzers/model/words.h"
#include "tool/report/fork_phrases.h"

namespace ddpdiag {

std::vector<const JobDiagnosis*> all_jobs(const Diagnosis& diagnosis) {
  std::vector<const JobDiagnosis*> jobs{&diagnosis.job};
  for (const JobDiagnosis& job : diagnosis.other_jobs) jobs.push_back(&job);
  return jobs;
}

bool went_wrong(const JobDiagnosis& job) {
  return job.verdict != Verdict::healthy && job.verdict != Verdict::unknown;
}

std::string job_makeup(const JobDiagnosis& job) {
  std::string facts = counted(std::max<std::size_t>(job.world_size, job.ranks.size()), "rank");
  if (!job.backend.empty()) facts += ", " + job.backend;
  if (!job.torch_version.empty()) facts += ", torch " + job.torch_version;
  return facts;
}

std::string idle_clause(const JobDiagnosis& job) {
  return job.hangs() && job.idle && *job.idle > 0 ? ", no progress for " + duration_text(*job.idle)
                                                  : "";
}

std::string job_facts(const JobDiagnosis& job) {
  return job_makeup(job) + (job.likely_deadlock ? ", likely a deadlock" : "") + idle_clause(job);
}

std::vector<std::string> proof_lines(const JobDiagnosis& job) {
  if (!job.proof) return {};
  std::vector<std::string> lines = job.proof->steps;
  lines.push_back(fmt::format("This assumes that {}.", fmt::join(job.proof->assumptions, "; ")));
  return lines;
}

std::string_view verdict_sentence(Verdict verdict) {
  if (verdict == Verdict::healthy) return "No hang and no mismatch was found.";
  if (verdict == Verdict::unknown) return "Too little was seen to judge this job.";
  if (verdict == Verdict::failed) return "The job ended badly, and nothing seen shows why.";
  return "The job makes no progress, and nothing seen shows why.";
}

std::string short_place(const Location& location) {
  return short_place(Frame{.file = location.file, .line = location.line});
}

std::string owner_of(const Location& location) {
  return location.owner.empty() ? fmt::format("rank {}", location.rank) : location.owner;
}

std::string ranks_text(const Row& row) {
  return row.shared.empty() ? row.ranks.text()
                            : fmt::format("{} ({})", row.ranks.text(), row.shared);
}

std::string place_text(const Row& row) {
  std::string place = row.location ? short_place(*row.location) : "";
  if (row.within.empty()) return place;
  return fmt::format("in {}{}{}", row.within, place.empty() ? "" : ", ", place);
}

std::vector<std::string> finding_lines(const Finding& finding) {
  std::vector<std::string> lines{fmt::format("{}: {}", name_of(finding.cause), finding.summary)};
  if (!finding.heading.empty()) lines.push_back(finding.heading);
  if (finding.fork) lines.push_back(parted_at(finding) + "  " + finding.fork->source);
  for (const Row& row : finding.rows) {
    std::string line = "  " + ranks_text(row);
    if (const std::string values = values_beside(finding, row); !values.empty())
      line += "  " + values;
    line += "  " + row.action;
    if (!row.arguments.empty()) line += "  " + row.arguments;
    if (const std::string place = place_text(row); !place.empty()) line += "  " + place;
    lines.push_back(line);
  }
  lines.insert(lines.end(), finding.evidence.begin(), finding.evidence.end());
  for (const Location& location : finding.locations) {
    lines.push_back(fmt::format("{}:{}: {}{}{}", location.file, location.line, owner_of(location),
                                location.source.empty() ? "" : ": ", location.source));
  }
  if (!finding.fix.empty()) lines.push_back("Fix: " + finding.fix);
  return lines;
}

std::string operation_text(const Operation& operation, int group_size) {
  std::string name{name_of(operation.kind)};
  if (operation.count <= 0 || operation.kind == OpKind::barrier) return name;
  return fmt::format("{} {}{}", name, tensor_text(operation, group_size),
                     operation.type == DataType::unknown ? " elements" : "");
}

std::string call_place(const Trace& trace, const Call& call) {
  const Stack frames = user_frames(trace.site(call.site));
  return frames.empty() ? "" : short_place(frames.front());
}

}  // namespace ddpdiag
