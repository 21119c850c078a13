#include "tool/run/announcer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "analyzers/model/words.h"
#include "tool/bundle/redact.h"
#include "tool/collect/ring/ring_image.h"
#include "tool/report/attempts.h"
#include "tool/report/ci.h"
#include "tool/report/output_folder.h"
#include "tool/report/phrases.h"
#include "tool/report/redacted_report.h"
#include "tool/report/text.h"
#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

constexpr Seconds time_to_print = 5;
constexpr Seconds time_to_save = 10;

Report report_of(const DiagnosedSnapshots& seen) { return {seen.snapshots, seen.diagnosis}; }

// Its reader may be stuck on the same file server as the job.
void print(std::string_view text) try {
  static IoProcess io{IoProcess::Stderr::kept};
  io.call(time_to_print, [&] {
    write_all(STDERR_FILENO, text);
    return "";
  });
} catch (const Error&) {
  return;  // There is nowhere else to say so.
}

}  // namespace

void say(std::string_view sentence) { print(fmt::format("ddpdiag: {}\n", printable(sentence))); }

Announcer::Announcer(std::string folder, bool verbose)
    : folder_{std::move(folder)}, always_saves_{!folder_.empty()}, verbose_{verbose} {
  if (!always_saves_) {
    folder_ = "ddpdiag-out";
    return;
  }
  try {
    const auto prepare = [&] {
      prepare_output_folder(folder_);
      set_long_waits_aside(folder_);
      return "";
    };
    if (!files_.call(time_to_save, prepare))
      say(fmt::format("the folder {} does not answer. The command runs all the same.", folder_));
  } catch (const Error& error) {
    say(fmt::format("{}. The command runs, and its report goes to stderr only.", error.what()));
    can_save_ = false;
  }
}

void Announcer::save_redacted(const Report& report) {
  saved_path_.clear();
  if (!can_save_) return;
  try {
    OutputFiles files = render_output_files(report);
    if (!long_wait_.empty()) files.processes.push_back(long_wait_);
    const auto save = [&] {
      const SavedFiles saved = save_output_files(folder_, files);
      std::string answer = saved.path;
      for (const std::string& note : saved.notes) (answer += '\0') += note;
      return answer;
    };
    for (std::string& part : split_at(files_.call(time_to_save, save).value_or(""), '\0')) {
      if (saved_path_.empty()) {
        saved_path_ = std::move(part);
      } else if (told_notes_.insert(part).second) {
        say(part);
      }
    }
    if (saved_path_.empty())
      say(fmt::format("the folder {} does not answer, so the report may not be saved.", folder_));
  } catch (const Error& error) {
    say(fmt::format("{}.", error.what()));
  }
}

void Announcer::save(const DiagnosedSnapshots& seen) {
  save_redacted(RedactedReport{report_of(seen)}.get());
}

std::string Announcer::json_path() const {
  if (saved_path_.empty()) return "";
  return std::filesystem::absolute(saved_path_).replace_filename(json_file_name).lexically_normal();
}

void Announcer::keep_long_wait(const DiagnosedSnapshots& seen) {
  if (!can_save_) return;
  const bool has_begun = files_.start([&] {
    std::vector<Snapshot> snapshots = seen.snapshots;
    snapshots[0].gaps.emplace_back(
        "This is no final report. `run` saved it when a wait grew long, and would have removed it "
        "had the job moved: either both were killed, or the job still waits.");
    redact(snapshots);
    save_long_wait(folder_, snapshots, long_wait_);
    return "";
  });
  if (has_begun) long_wait_ = subject_of(seen.snapshots);
}

void Announcer::drop_long_wait() {
  files_.call(time_to_save, [&] {
    remove_long_wait(folder_, long_wait_);
    return "";
  });
}

// The files come first, so that whoever acts on the text finds them.
void Announcer::hold(const DiagnosedSnapshots& seen) {
  const RedactedReport safe{report_of(seen)};
  save_redacted(safe.get());
  held_text_ = render_text(safe.get(), style_for(STDERR_FILENO, verbose_));
}

void Announcer::hang(const DiagnosedSnapshots& seen) {
  tell("");
  hold(seen);
  shown_ = &seen;
}

std::string Announcer::with_pointer(std::string_view sentences) const {
  if (saved_path_.empty()) return std::string{sentences};
  return fmt::format("{}{}Full report: {}", sentences, sentences.empty() ? "" : " ", saved_path_);
}

void Announcer::tell(std::string_view what_next) {
  if (held_text_.empty()) return;
  const std::string last_line = printable(with_pointer(what_next));
  print(fmt::format("\n{}{}{}\n", std::exchange(held_text_, {}), last_line.empty() ? "" : "\n",
                    last_line));
}

void Announcer::promise_report() {
  const bool colour = style_for(STDERR_FILENO, false).colour;
  print(fmt::format("\nddpdiag: {}Ending the job{}, which hangs. The report follows.\n",
                    colour ? "\x1b[1;31m" : "", colour ? "\x1b[0m" : ""));
}

void Announcer::withdraw() {
  tell("");
  say("the job is moving again, so the notice above is withdrawn.");
  shown_ = nullptr;
}

void Announcer::slowdown(const DiagnosedSnapshots& seen) const {
  const RedactedReport safe{report_of(seen)};
  const JobDiagnosis& job = safe.get().diagnosis.job;
  print(fmt::format("\nddpdiag: the job is slower than it could be ({}).\n{}\n",
                    printable(job_makeup(job)),
                    render_slowdowns(job, style_for(STDERR_FILENO, verbose_))));
}

void Announcer::blind_spot(std::string sentence) {
  say(sentence);
  blind_spot_ = std::move(sentence);
}

void Announcer::publish(const DiagnosedSnapshots& seen) {
  if (std::exchange(published_, true) || !is_in_ci()) return;
  const auto work = [&] {
    publish_to_ci(report_of(seen));
    return "";
  };
  if (!step_summary_.call(time_to_save, work)) say("the step summary's file does not answer.");
}

// For a report that was printed long ago.
void Announcer::recall(const DiagnosedSnapshots& seen) const {
  const RedactedReport safe{report_of(seen)};
  const JobDiagnosis& job = safe.get().diagnosis.job;
  const std::string why =
      job.findings.empty()
          ? std::string{verdict_sentence(job.verdict)}
          : fmt::format("{}: {}", name_of(job.root_cause().cause), job.root_cause().summary);
  say(with_pointer("the job had hung. " + why));
}

// The saved reports are made anew from the snapshot.
void Announcer::add_blind_spot(DiagnosedSnapshots& seen) const {
  if (!blind_spot_.empty()) seen.snapshots[0].gaps.push_back(capitalised(blind_spot_));
}

void Announcer::conclude(DiagnosedSnapshots& seen) {
  const JobDiagnosis& job = seen.diagnosis.job;
  add_blind_spot(seen);
  const bool was_held = !held_text_.empty();
  tell("");
  if (&seen == shown_) {
    if (!was_held) recall(seen);
  } else if (went_wrong(job) || !job.findings.empty() || verbose_) {
    hold(seen);
    tell("");
  } else {
    if (shown_ != nullptr) say("the job ended well, so the notice above is withdrawn.");
    // The files of a withdrawn notice must not stay as the last word.
    if (always_saves_ || !saved_path_.empty()) save(seen);
    if (job.verdict == Verdict::unknown && !job.unknowns.empty() && blind_spot_.empty())
      say(job.unknowns.back());
  }
  publish(seen);
}

void Announcer::conclude_after_kills(DiagnosedSnapshots& seen, std::size_t count) {
  add_blind_spot(seen);
  tell("");
  const RedactedReport safe{report_of(seen)};
  const Diagnosis& diagnosis = safe.get().diagnosis;
  save_redacted(safe.get());
  const std::string ended =
      fmt::format("the ranks of {} were ended.{}", counted(count, "hung job"),
                  has_recovered(diagnosis, diagnosis.job) ? " A later attempt recovered." : "");
  if (was_ended(diagnosis.job) || (shown_ != nullptr && seen.shows_hang())) {
    say(with_pointer(ended));
  } else {
    held_text_ = render_text(safe.get(), style_for(STDERR_FILENO, verbose_));
    tell("Before this, " + ended);
  }
  publish(seen);
}

}  // namespace ddpdiag
