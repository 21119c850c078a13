#include "tool/import/log/run_splitter.h"

#include <algorithm>
#include <utility>

namespace ddpdiag {

void RunSplitter::end_run() {
  if (std::optional<LoggedRun> run = std::exchange(run_, {}).finish())
    sink_(std::move(*run), boundary_);
}

void RunSplitter::split(Boundary boundary) {
  if (boundary == Boundary::none) return;
  end_run();
  boundary_ = boundary;
}

bool RunSplitter::hand_out(const LogLine& line) {
  const Signs signs = signs_in(line.text);
  split(run_.boundary_at(line, signs));
  if (run_.read_report(line, tracebacks_)) return true;
  if (!tracebacks_.read(line.text, line.rank)) return run_.read_other(line, signs);
  if (std::optional<Traceback> traceback = tracebacks_.take()) {
    split(run_.boundary_at(*traceback));
    run_.add(std::move(*traceback), line);
  }
  return true;
}

void RunSplitter::read(const LogLine& line) {
  constexpr int lines_after_error = 32;  // Other processes write in between.
  if (line.follows_gap) run_.see_gap();
  lines_to_watch_ = std::max(lines_to_watch_ - 1, 0);
  if (const std::optional<NcclLine> nccl = nccl_line(line.text)) {
    split(run_.boundary_at(*nccl));
    // Lines of calls come by the million, and searching for each would cost as much again.
    if (run_.read(*nccl)) lines_to_watch_ = std::max(lines_to_watch_, 1);
  } else if (hand_out(line)) {
    lines_to_watch_ = lines_after_error;
  }
}

Attention RunSplitter::attention() const {
  if (lines_to_watch_ > 0 || run_.is_inside_report()) return Attention::all;
  return run_.awaits_progress() ? Attention::progress : Attention::markers;
}

}  // namespace ddpdiag
