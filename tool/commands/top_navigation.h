// Where the keys have taken the user of `top`, and the screen for that place.
#pragma once

#include <optional>

#include "tool/report/report.h"
#include "tool/report/top_frame.h"
#include "tool/system/terminal.h"

namespace ddpdiag {

class TopNavigation {
 public:
  // `rows` is the screen's height, for a page's step.
  void press(Key key, const JobDiagnosis& job, int rows);

  // The last line says which keys work.
  std::vector<std::string> frame(const Report& report, const Screen& screen);

 private:
  void press_in_list(Key key, const JobDiagnosis& job, int step);

  ListMarks marks_;
  RankSet opened_;
  int scroll_ = 0;  // Of the opened ranks' lines.
  bool shows_keys_ = false;
};

}  // namespace ddpdiag
