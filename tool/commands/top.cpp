#include "tool/commands/top.h"

#include <algorithm>

#include "tool/bundle/redact.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/top_navigation.h"
#include "tool/commands/watch_job.h"
#include "tool/report/json.h"
#include "tool/report/text.h"
#include "tool/report/top_frame.h"
#include "tool/system/clock.h"
#include "tool/system/terminal.h"

namespace ddpdiag {
namespace {

class TopView {
 public:
  TopView(const std::vector<int>& pids, bool allow_idle, SamplingRate rate)
      : pids_{pids}, watch_{{.pids = pids}, default_watch, allow_idle, rate} {
    look();
    if (snapshot_.processes.empty()) throw Error{"no training job runs on this host."};
  }

  // A view that stays open must not flicker between the calls of a slow step.
  void look() {
    const auto& known = diagnosis_.job.pace.ranks;
    const Seconds step = known.empty() ? 0 : known.front().step_time.value_or(0);
    Snapshot seen = watch_.look();
    seen.stall_after = std::max(seen.stall_after, 3 * step);
    show(std::move(seen));
  }

  void look_as_attach_does() { show(watch_job(watch_, pids_, false)); }

  [[nodiscard]] bool has_ended() const {
    return std::ranges::all_of(snapshot_.processes, [](const Process& process) {
      return process.state == RunState::gone;
    });
  }

  [[nodiscard]] Report report() const { return {{&snapshot_, 1}, diagnosis_}; }

 private:
  void show(Snapshot seen) {
    snapshot_ = std::move(seen);
    redact({&snapshot_, 1});
    diagnosis_ = diagnose_for({&snapshot_, 1}, pids_);
  }

  std::vector<int> pids_;
  JobWatch watch_;
  Snapshot snapshot_;
  Diagnosis diagnosis_;
};

Screen this_screen() {
  const bool colour = style_for(STDOUT_FILENO, false).colour;
  const auto size = terminal_size();
  return size ? Screen{size->columns, size->rows, colour} : Screen{.colour = colour};
}

int print_once(TopView& view, const std::string& format) {
  view.look_as_attach_does();
  std::string text;
  Screen screen = this_screen();
  --screen.rows;  // For the shell's prompt.
  for (const std::string& line : top_frame(view.report().diagnosis, screen)) text += line + '\n';
  print_result(format == "json" ? render_top_json(view.report()) : text);
  return exit_status_of(view.report().diagnosis.job);
}

// False if the user left.
bool show_until_end(TopView& view) {
  constexpr double most_cpu_share = 0.05;
  FullScreen screen;
  TopNavigation navigation;
  const auto press = [&](Key key) {
    navigation.press(key, view.report().diagnosis.job, this_screen().rows);
  };
  for (Seconds due = monotonic_now() + 1; !view.has_ended();) {
    screen.draw(navigation.frame(view.report(), this_screen()));
    const FullScreen::Event event = screen.wait(due - monotonic_now(), press);
    if (event == FullScreen::Event::quit) return false;
    if (event == FullScreen::Event::redraw) continue;
    const Seconds began = monotonic_now();
    view.look();
    due = began + std::clamp((monotonic_now() - began) / most_cpu_share, 1.0, 5.0);
  }
  return true;
}

}  // namespace

int top_command(const TopOptions& options) {
  std::vector<int> pids = options.pids;
  std::ranges::transform(pids, pids.begin(), process_of);
  const bool once = options.once || options.format == "json" || !terminal_size();
  TopView view{pids, options.allow_idle, once ? brief_rate : live_rate};
  if (once) return print_once(view, options.format);
  if (show_until_end(view)) print_result("ddpdiag: the job has ended.\n");
  return exit_healthy;
}

}  // namespace ddpdiag
