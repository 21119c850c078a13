// All that `run` says on stderr and leaves in the output folder. Neither can hold it up for long.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "tool/report/report.h"
#include "tool/run/diagnosed_snapshots.h"
#include "tool/system/io_process.h"

namespace ddpdiag {

// One line on stderr, after "ddpdiag: ".
void say(std::string_view sentence);

class Announcer {
 public:
  // Without a folder, files are left only when something went wrong, in ./ddpdiag-out.
  Announcer(std::string folder, bool verbose);

  // Saves the report, and holds its text for tell().
  void hang(const DiagnosedSnapshots& seen);
  // Prints the text that is held, if any, and then what happens next.
  void tell(std::string_view what_next);
  // For a report that waits until the job has had its last words, so that they do not bury it.
  static void promise_report();
  void withdraw();
  // The ranks of the hang were ended, and the command goes on.
  void forget_hang() { shown_ = nullptr; }
  // The absolute path of the JSON report, or empty if the last one could not be saved.
  [[nodiscard]] std::string json_path() const;

  void slowdown(const DiagnosedSnapshots& seen) const;

  // For the case that ddpdiag is killed together with the job.
  void keep_long_wait(const DiagnosedSnapshots& seen);
  void drop_long_wait();

  // Why ranks are not recorded. It is said now, and kept for the final report.
  void blind_spot(std::string sentence);

  // To the CI system, once.
  void publish(const DiagnosedSnapshots& seen);

  void conclude(DiagnosedSnapshots& seen);
  // The same, when `seen` also holds hangs whose ranks were ended: `count` of them in all.
  void conclude_after_kills(DiagnosedSnapshots& seen, std::size_t count);
  void save(const DiagnosedSnapshots& seen);

 private:
  void save_redacted(const Report& report);
  void hold(const DiagnosedSnapshots& seen);
  void recall(const DiagnosedSnapshots& seen) const;
  void add_blind_spot(DiagnosedSnapshots& seen) const;
  [[nodiscard]] std::string with_pointer(std::string_view sentences) const;

  std::string folder_;
  bool always_saves_;
  bool verbose_;
  bool can_save_ = true;
  bool published_ = false;
  IoProcess files_;
  IoProcess step_summary_{IoProcess::Stderr::kept};
  std::string saved_path_;
  std::set<std::string> told_notes_;
  std::string long_wait_;  // The subject of the last one that was kept.
  std::string held_text_;
  std::string blind_spot_;
  const DiagnosedSnapshots* shown_ = nullptr;
};

}  // namespace ddpdiag
