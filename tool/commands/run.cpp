#include "tool/commands/run.h"

#include <fmt/format.h>

#include "inject/shared/environment.h"
#include "tool/collect/relay.h"
#include "tool/run/announcer.h"
#include "tool/run/blind_spot.h"
#include "tool/run/command.h"
#include "tool/run/ring_folder.h"
#include "tool/run/shim_path.h"

namespace ddpdiag {
namespace {

constexpr Seconds tick_length = 0.25;
constexpr Seconds default_notice = 60;
constexpr Seconds default_kill = 30 * 60;

// Empty if recording cannot be set up. The job then runs all the same.
std::map<std::string, std::string> set_up_recording(std::optional<RingFolder>& rings,
                                                    Announcer& announcer) {
  try {
    const std::string shim = find_shim();
    const std::string& folder = rings.emplace().path();
    return {{"LD_PRELOAD", preload_list(shim, folder, std::getenv("LD_PRELOAD"))},
            {ring_folder_variable, folder}};
  } catch (const Error& error) {
    announcer.blind_spot(fmt::format("{}. The command runs, but is not watched.", error.what()));
    rings.reset();
    return {};
  }
}

// One that was ignored from the start, as under nohup, is ignored by the command too.
bool asks_to_end(int signal) {
  struct sigaction inherited {};
  sigaction(signal, nullptr, &inherited);
  return inherited.sa_handler != SIG_IGN &&
         (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT);
}

class Run {
 public:
  explicit Run(const RunOptions& options)
      : options_{options},
        announcer_{options.out, options.verbose},
        variables_{set_up_recording(rings_, announcer_)},
        watcher_{rings_ ? rings_->path() : "", options.stall.value_or(default_notice),
                 [this] { return command_.processes(); }},
        blind_spots_{rings_ ? rings_->path() : "", [this] { return command_.processes(); }},
        command_{options.command, variables_, signals_} {}

  int follow() {
    for (;;) {
      if (const auto signal = signals_.wait(tick_length)) pass_on(*signal);
      command_.reap();
      if (const auto status = command_.exit_status()) return conclude(*status);
      if (watch()) return kill_job();
    }
  }

 private:
  // Nothing that goes wrong in watching may end ddpdiag while the job runs.
  template <typename Action>
  void guarded(Action action) {
    try {
      action();
    } catch (const std::exception& error) {
      if (!std::exchange(has_warned_, true))
        say(fmt::format("cannot watch the job: {}.", error.what()));
    }
  }

  void pass_on(int signal) {
    guarded([&] {
      if (!asks_to_end(signal)) return;
      if (watcher_.interrupt() == Watcher::News::hang)
        announcer_.hang(*watcher_.hang(), "The command is being interrupted.");
      if (watcher_.hang() != nullptr) announcer_.publish(*watcher_.hang());
    });
    command_.pass_on(signal, signals_.reached_whole_group(signal));
  }

  [[nodiscard]] bool is_fatal(const Sighting& hang) const {
    return options_.kill && (options_.stall || hang.diagnosis.job.verdict == Verdict::deadlock);
  }

  // True when the job is to be killed.
  bool watch() {
    bool fatal = false;
    guarded([&] {
      if (!rings_) return;
      serve_snapshot_requests(rings_->path(), [&] { return watcher_.take(true); });
      if (const auto sentence = blind_spots_.tick()) announcer_.blind_spot(*sentence);
      const Watcher::News news = watcher_.tick();
      if (news == Watcher::News::moved_again) announcer_.withdraw();
      if (watcher_.hang() == nullptr) return;
      const bool timed_out = options_.kill && !tried_late_kill_ && watcher_.idle() >= default_kill;
      tried_late_kill_ = watcher_.idle() >= default_kill;
      if (news != Watcher::News::hang && !(timed_out && watcher_.confirm_hang())) return;
      fatal = timed_out || is_fatal(*watcher_.hang());
      announcer_.hang(*watcher_.hang(), fatal ? "Ending the job." : "The job is still running.");
    });
    return fatal;
  }

  int kill_job() {
    guarded([&] { announcer_.publish(*watcher_.hang()); });
    const std::vector<int> left = command_.kill_all();
    if (!left.empty())
      say(fmt::format("even SIGKILL did not end process {}.", fmt::join(left, ", ")));
    announcer_.recall(*watcher_.hang());
    return exit_killed;
  }

  int conclude(int status) {
    bool has_finding = false;
    guarded([&] {
      if (const auto sentence = blind_spots_.find_failed_ring()) announcer_.blind_spot(*sentence);
      const std::unique_ptr<Sighting> last = watcher_.finish();
      has_finding = !last->diagnosis.job.findings.empty();
      announcer_.conclude(*last);
    });
    return options_.strict && has_finding && status == 0 ? 1 : status;
  }

  const RunOptions& options_;
  Signals signals_;
  Announcer announcer_;
  std::optional<RingFolder> rings_;
  std::map<std::string, std::string> variables_;
  Watcher watcher_;
  BlindSpotFinder blind_spots_;
  UserCommand command_;
  bool has_warned_ = false;
  bool tried_late_kill_ = false;
};

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw Error{"run needs a command, as in: ddpdiag run -- python train.py"};
  reserve_closed_streams();
  try {
    return Run{options}.follow();
  } catch (const CannotStart& error) {
    say(error.what());
    return error.status;
  }
}

}  // namespace ddpdiag
