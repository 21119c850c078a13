#include "tool/run/announcer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "analyzers/model/words.h"
#include "tool/report/ci.h"
#include "tool/report/output_folder.h"
#include "tool/report/phrases.h"
#include "tool/report/redacted_report.h"
#include "tool/report/text.h"
#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

Report report_of(const DiagnosedSnapshots& seen) { return {seen.snapshots, seen.diagnosis}; }

}  // namespace

void say(std::string_view sentence) {
  write_all(STDERR_FILENO, fmt::format("ddpdiag: {}\n", printable(sentence)));
}

Announcer::Announcer(std::string folder, bool verbose)
    : folder_{std::move(folder)}, always_saves_{!folder_.empty()}, verbose_{verbose} {
  if (!always_saves_) {
    folder_ = "ddpdiag-out";
    return;
  }
  try {
    prepare_output_folder(folder_);
  } catch (const Error& error) {
    say(fmt::format("{}. The command runs, and its report goes to stderr only.", error.what()));
    can_save_ = false;
  }
}

void Announcer::save(const DiagnosedSnapshots& seen) {
  saved_path_.clear();
  try {
    if (can_save_) saved_path_ = write_output_folder(folder_, report_of(seen));
  } catch (const Error& error) {
    say(fmt::format("{}.", error.what()));
  }
}

void Announcer::report(const DiagnosedSnapshots& seen, std::string_view what_next) {
  // First, so that whoever acts on the text finds the files.
  save(seen);
  const RedactedReport safe{report_of(seen)};
  std::string last_line{what_next};
  if (!saved_path_.empty())
    last_line +=
        fmt::format("{}Full report: {}", last_line.empty() ? "" : " ", printable(saved_path_));
  write_all(STDERR_FILENO,
            fmt::format("\n{}{}{}\n", render_text(safe.get(), style_for(STDERR_FILENO, verbose_)),
                        last_line.empty() ? "" : "\n", last_line));
}

void Announcer::hang(const DiagnosedSnapshots& seen, std::string_view what_next) {
  report(seen, what_next);
  shown_ = &seen;
}

void Announcer::withdraw() {
  say("the job is moving again, so the notice above is withdrawn.");
  shown_ = nullptr;
}

void Announcer::blind_spot(std::string sentence) {
  say(sentence);
  blind_spot_ = std::move(sentence);
}

void Announcer::publish(const DiagnosedSnapshots& seen) {
  if (!std::exchange(published_, true)) publish_to_ci(report_of(seen));
}

void Announcer::recall(const DiagnosedSnapshots& seen) const {
  const RedactedReport safe{report_of(seen)};
  const JobDiagnosis& job = safe.get().diagnosis.job;
  const std::string why =
      job.findings.empty()
          ? std::string{verdict_sentence(job.verdict)}
          : fmt::format("{}: {}", name_of(job.root_cause().cause), job.root_cause().summary);
  say(fmt::format("the job had hung. {}{}", why,
                  saved_path_.empty() ? "" : " Full report: " + saved_path_));
}

void Announcer::conclude(DiagnosedSnapshots& seen) {
  const JobDiagnosis& job = seen.diagnosis.job;
  // The saved reports are made anew from the snapshot.
  if (!blind_spot_.empty()) seen.snapshots[0].gaps.push_back(capitalised(blind_spot_));
  if (&seen == shown_) {
    recall(seen);
  } else if (went_wrong(job) || !job.findings.empty() || verbose_) {
    report(seen, "");
  } else {
    if (shown_ != nullptr) say("the job ended well, so the notice above is withdrawn.");
    // The files of a withdrawn notice must not stay as the last word.
    if (always_saves_ || !saved_path_.empty()) save(seen);
    if (job.verdict == Verdict::unknown && !job.unknowns.empty() && blind_spot_.empty())
      say(job.unknowns.back());
  }
  publish(seen);
}

}  // namespace ddpdiag
