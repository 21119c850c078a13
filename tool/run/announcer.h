// All that `run` says on stderr and leaves in the output folder.
#pragma once

#include <string>
#include <string_view>

#include "tool/run/diagnosed_snapshots.h"

namespace ddpdiag {

// One line on stderr, after "ddpdiag: ".
void say(std::string_view sentence);

class Announcer {
 public:
  // Without a folder, files are left only when something went wrong, in ./ddpdiag-out.
  Announcer(std::string folder, bool verbose);

  void hang(const DiagnosedSnapshots& seen, std::string_view what_next);
  void withdraw();

  // Why ranks are not recorded. It is said now, and kept for the final report.
  void blind_spot(std::string sentence);

  // To the CI system, once.
  void publish(const DiagnosedSnapshots& seen);

  // The verdict in one line, since the job's own last words may have buried the report.
  void recall(const DiagnosedSnapshots& seen) const;

  void conclude(DiagnosedSnapshots& seen);
  void save(const DiagnosedSnapshots& seen);

 private:
  void report(const DiagnosedSnapshots& seen, std::string_view what_next);

  std::string folder_;
  bool always_saves_;
  bool verbose_;
  bool can_save_ = true;
  bool published_ = false;
  std::string saved_path_;
  std::string blind_spot_;
  const DiagnosedSnapshots* shown_ = nullptr;
};

}  // namespace ddpdiag
