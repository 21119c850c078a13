#include "tool/commands/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tool/collect/relay.h"
#include "tool/run/announcer.h"
#include "tool/run/blind_spot.h"
#include "tool/run/command.h"
#include "tool/run/ring_folder.h"
#include "tool/run/shim_path.h"
#include "tool/run/watcher.h"

namespace ddpdiag {
namespace {

constexpr Seconds default_notice = 60;
constexpr Seconds default_kill = 30 * 60;

WatchLimits limits_of(const RunOptions& options) {
  WatchLimits limits{.stall = options.stall.value_or(default_notice),
                     .allow_idle = options.allow_idle};
  if (options.kill) limits.kill_stall = options.stall.value_or(default_kill);
  return limits;
}

// Empty if recording cannot be set up. The job then runs all the same.
std::map<std::string, std::string> set_up_recording(std::optional<RingFolder>& rings,
                                                    Announcer& announcer) {
  try {
    return recording_variables(rings.emplace().path());
  } catch (const Error& error) {
    announcer.blind_spot(fmt::format("{}. The command runs, but is not watched.", error.what()));
    rings.reset();
    return {};
  }
}

class Run {
 public:
  explicit Run(const RunOptions& options)
      : options_{options},
        announcer_{options.out, options.verbose},
        variables_{set_up_recording(rings_, announcer_)},
        watchers_{options.out, [this](bool native_stacks) { return watcher_.take(native_stacks); }},
        watcher_{rings_ ? rings_->path() : "", limits_of(options),
                 [this] { return command_.processes(); }, watchers_},
        blind_spots_{rings_ ? rings_->path() : "", [this] { return command_.processes(); }},
        command_{options.command, variables_, signals_} {}

  int follow() {
    watcher_.start();
    for (;;) {
      if (const auto signal = signals_.wait(watcher_.time_to_next_tick())) pass_on(*signal);
      command_.reap();
      if (const auto status = command_.exit_status()) return conclude(*status);
      if (watch() || is_killed_by_peers()) return kill_job();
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
        report_hang("The command is being interrupted.");
      if (watcher_.hang() != nullptr) announcer_.publish(*watcher_.hang());
    });
    command_.pass_on(signal, signals_.reached_whole_group(signal));
  }

  void report_hang(std::string_view what_next) {
    watchers_.notify(*watcher_.hang(), Exchange::Notice::reported);
    announcer_.hang(*watcher_.hang(), what_next);
  }

  [[nodiscard]] bool is_killed_by_peers() const { return options_.kill && watchers_.is_to_kill(); }

  // True when the job is to be killed.
  bool watch() {
    bool fatal = false;
    guarded([&] {
      if (!rings_) return;
      serve_snapshot_requests(rings_->path(), [&] { return watcher_.take(true); });
      if (const auto sentence = blind_spots_.tick()) announcer_.blind_spot(*sentence);
      const Watcher::News news = watcher_.tick();
      if (news == Watcher::News::moved_again) announcer_.withdraw();
      if (news != Watcher::News::hang) return;
      fatal = watcher_.is_fatal();
      report_hang(fatal ? "Ending the job." : "The job is still running.");
    });
    return fatal;
  }

  int kill_job() {
    const DiagnosedSnapshots* hang = is_killed_by_peers() ? nullptr : watcher_.hang();
    guarded([&] {
      if (hang == nullptr) return;
      announcer_.publish(*hang);
      watchers_.notify(*hang, Exchange::Notice::kill);
    });
    const std::vector<int> left = command_.kill_all();
    if (!left.empty())
      say(fmt::format("even SIGKILL did not end process {}.", fmt::join(left, ", ")));
    guarded([&] {
      if (hang != nullptr) announcer_.recall(*hang);
      watchers_.leave();
    });
    return exit_killed;
  }

  int conclude(int status) {
    guarded([&] {
      if (const auto sentence = blind_spots_.find_failed_ring()) announcer_.blind_spot(*sentence);
      const std::unique_ptr<DiagnosedSnapshots> last = watcher_.finish();
      if (last->senders.empty() && (watchers_.is_reported() || watchers_.shares(*last)))
        return conclude_with_peers(*last, status);
      report_end(*last);
      watchers_.leave();
    });
    // The job's other ranks were ended first, and took ours with them.
    if (is_killed_by_peers()) return kill_job();
    return options_.strict && has_finding_ && status == 0 ? 1 : status;
  }

  // After a failure the launcher will end the other instances, so they are asked at once. Otherwise
  // the last one to leave reports, and until then the folder holds what the first one saw.
  void conclude_with_peers(const DiagnosedSnapshots& own, int status) {
    const std::unique_ptr<DiagnosedSnapshots> whole =
        status != 0 ? watchers_.complete_in_turn() : nullptr;
    if (whole) {
      report_end(*whole);
      watchers_.notify(*whole, Exchange::Notice::reported);
    } else if (!watchers_.is_reported() && watchers_.is_first_to_leave()) {
      announcer_.save(own);
    }
    if (is_killed_by_peers()) return;
    const std::unique_ptr<DiagnosedSnapshots> at_end = watchers_.leave();
    if (at_end && !whole && !watchers_.is_reported()) report_end(*at_end);
  }

  void report_end(DiagnosedSnapshots& seen) {
    has_finding_ = !seen.diagnosis.job.findings.empty();
    announcer_.conclude(seen);
  }

  const RunOptions& options_;
  Signals signals_;
  Announcer announcer_;
  std::optional<RingFolder> rings_;
  std::map<std::string, std::string> variables_;
  PeerWatchers watchers_;
  Watcher watcher_;
  BlindSpotFinder blind_spots_;
  UserCommand command_;
  bool has_warned_ = false;
  bool has_finding_ = false;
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
