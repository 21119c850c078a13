#include "tool/commands/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "inject/shared/environment.h"
#include "tool/collect/relay.h"
#include "tool/run/announcer.h"
#include "tool/run/blind_spot.h"
#include "tool/run/command.h"
#include "tool/run/ended_hangs.h"
#include "tool/run/hang_hook.h"
#include "tool/run/pace_watch.h"
#include "tool/run/ring_folder.h"
#include "tool/run/shim_path.h"
#include "tool/run/watcher.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds default_notice = 60;
constexpr Seconds default_kill = 30 * 60;
constexpr Seconds time_for_last_words = 5;

WatchLimits limits_of(const RunOptions& options) {
  WatchLimits limits{.stall = options.stall.value_or(default_notice),
                     .kill_scope = options.kill_ranks ? KillScope::ranks : KillScope::command,
                     .grace = options.grace,
                     .allow_idle = options.allow_idle,
                     .keeps_long_waits = !options.out.empty()};
  if (options.kill || options.kill_ranks) limits.kill_stall = options.stall.value_or(default_kill);
  return limits;
}

// Empty if recording cannot be set up. The job then runs all the same.
std::map<std::string, std::string> set_up_recording(std::optional<RingFolder>& rings,
                                                    bool allow_idle, Announcer& announcer) {
  try {
    auto variables = recording_variables(rings.emplace().path());
    if (allow_idle) variables[allow_idle_variable] = "1";
    return variables;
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
        variables_{set_up_recording(rings_, options.allow_idle, announcer_)},
        watchers_{options.out, [this](bool native_stacks) { return watcher_.take(native_stacks); }},
        watcher_{options.command, rings_ ? rings_->path() : "", limits_of(options),
                 [this] { return command_.processes(); }, watchers_},
        pace_{options.metrics, watcher_, watchers_, announcer_},
        blind_spots_{rings_ ? rings_->path() : "", [this] { return command_.processes(); }},
        command_{options.command, variables_, signals_},
        hook_{options.on_hang, options.on_hang_limit, signals_, command_, watchers_} {}

  int follow() {
    watcher_.start();
    for (;;) {
      take_events(watcher_.time_to_next_tick());
      if (const auto status = command_.exit_status()) return conclude(*status);
      guarded([&] { watch(); });
      if (hook_.is_running()) continue;
      if (options_.kill && is_to_kill()) return kill_job();
      if (options_.kill_ranks && is_to_kill()) guarded([&] { kill_ranks(); });
    }
  }

  // The command died of a SIGINT that the shell has had too.
  [[nodiscard]] bool ended_by_ctrl_c() const { return has_had_ctrl_c_ && command_.died_of(SIGINT); }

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

  // Signals come first: one that ended the command was sent before it ended. The end of another
  // child does not cut the wait short, or each tick's IoProcess would set off the next tick.
  void take_events(Seconds timeout) {
    const Seconds deadline = monotonic_now() + timeout;
    do {
      const auto received = signals_.wait(timeout);
      if (received) pass_on(*received);
      command_.reap();
      timeout = received ? 0 : deadline - monotonic_now();
    } while (timeout > 0 && !command_.exit_status());
    if (!command_.exit_status()) return;
    while (is_asked_to_end()) {
      if (const auto received = signals_.wait(0)) pass_on(*received);
    }
  }

  void pass_on(const Received& received) {
    const int signal = received.signal;
    if (asks_to_end(signal)) guarded([&] { interrupt(signal); });
    const bool reached_group = signals_.reached_whole_group(signal);
    has_had_ctrl_c_ |= signal == SIGINT && reached_group;
    command_.pass_on(received, reached_group);
    Signals::follow_stop(signal);
  }

  void interrupt(int signal) {
    is_interrupted_ = true;
    // A scheduler's SIGTERM may be the hook's own doing. Behind SIGINT a person waits.
    if (signal == SIGINT) hook_.cancel();
    if (watcher_.interrupt() == Watcher::News::hang) {
      save_hang();
      tell_at_ = monotonic_now() + time_for_last_words;
    }
    if (watcher_.hang() != nullptr && !has_ended_ranks_) announcer_.publish(*watcher_.hang());
  }

  void save_hang() {
    watchers_.notify(*watcher_.hang(), Exchange::Notice::reported);
    announcer_.hang(*watcher_.hang());
    pace_.write_metrics_now(*watcher_.hang());
  }

  void report_hang() {
    save_hang();
    const DiagnosedSnapshots& hang = *watcher_.hang();
    if (watcher_.hold().is_holding()) {
      announcer_.tell("The job will be ended after that wait.");
    } else if (!watcher_.is_fatal()) {
      announcer_.tell("The job is still running.");
    } else if (options_.kill_ranks) {
      announcer_.tell("Ending its ranks.");
    } else if (!hang.peers_concerned().empty()) {
      // Their launcher may kill ddpdiag as soon as another instance has exited.
      announcer_.tell("Ending the job.");
    } else {
      Announcer::promise_report();
    }
    hook_.start(hang.diagnosis.job, announcer_.json_path());
  }

  // False once the folder is gone, which would be taken for any other reason that rings are
  // missing.
  bool check_ring_folder() {
    if (!rings_ || has_lost_rings_) return false;
    if (access(rings_->path().c_str(), F_OK) == 0) return true;
    has_lost_rings_ = true;
    announcer_.blind_spot(fmt::format(
        "the ring folder {} was deleted, so the job's calls are no longer seen: set DDPDIAG_TMPDIR "
        "to a folder that nothing cleans.",
        rings_->path()));
    return false;
  }

  void watch() {
    if (tell_at_ && monotonic_now() > *tell_at_) {
      tell_at_.reset();
      announcer_.tell("The command is being interrupted.");
    }
    if (!rings_) return;
    serve_snapshot_requests(rings_->path(), [&] { return watcher_.take(true); });
    if (const auto sentence = check_ring_folder()
                                  ? blind_spots_.tick(watcher_.last_call_at().has_value())
                                  : std::nullopt)
      announcer_.blind_spot(*sentence);
    const Seconds stall = limits_of(options_).stall;
    if (const auto sentence = has_lost_rings_ ? std::nullopt : blind_spots_.find_no_rank(stall))
      say(*sentence);
    switch (watcher_.tick()) {
      case Watcher::News::none:
        return pace_.tick();
      case Watcher::News::hang:
        return report_hang();
      case Watcher::News::moved_again:
        hook_.withdraw();
        return announcer_.withdraw();
      case Watcher::News::long_wait:
        return announcer_.keep_long_wait(*watcher_.long_wait());
      case Watcher::News::long_wait_over:
        return announcer_.drop_long_wait();
    }
  }

  [[nodiscard]] bool is_to_kill() const { return watcher_.is_fatal() || watchers_.is_to_kill(); }
  [[nodiscard]] bool is_killed_by_peers() const { return options_.kill && watchers_.is_to_kill(); }

  // The look that decided on the kill may be old by now: it was another host's, or a hook has run.
  void await_writers() {
    const bool is_ordered = watchers_.is_to_kill();
    if (!is_ordered && (options_.on_hang.empty() || watcher_.hold().is_out_of_time())) return;
    KillHold hold{options_.grace};
    for (bool is_told = false;
         !is_interrupted_ && hold.holds({}, watcher_.own_writes(), monotonic_now());) {
      if (!std::exchange(is_told, true)) say(hold.note());
      if (const auto received = signals_.wait(0.5)) pass_on(*received);
      command_.reap();
    }
    if (const std::string note = hold.note(); !note.empty() && !hold.is_holding()) say(note);
  }

  int kill_job() {
    guarded([&] { await_writers(); });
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
      announcer_.tell("The job was ended.");
      watchers_.leave();
    });
    return exit_killed;
  }

  void kill_ranks() {
    await_writers();
    std::vector<int> pids = watchers_.take_ranks_to_kill();
    if (pids.empty() && watcher_.is_fatal()) {
      const DiagnosedSnapshots& hang = *watcher_.hang();
      std::vector<Snapshot> alone = hung_job_alone(hang);
      watchers_.notify(hang, Exchange::Notice::kill, alone);
      ended_hangs_.add(std::move(alone));
      pids = hang.own_pids();
    }
    command_.kill_ranks(pids);
    has_ended_ranks_ = true;
    watcher_.forget(pids);
    announcer_.forget_hang();
  }

  int conclude(int status) {
    while (hook_.is_running()) take_events(0.05);
    // It ended while the hook ran, and the rest of its job may not have.
    if (options_.kill && watcher_.is_fatal() && status != 0 && !is_interrupted_) return kill_job();
    guarded([&] {
      if (const auto sentence =
              check_ring_folder() ? blind_spots_.find_failed_ring() : std::nullopt)
        announcer_.blind_spot(*sentence);
      watchers_.check_mail();
      if (options_.kill_ranks && (watchers_.is_to_kill() || (watcher_.is_fatal() && status != 0)))
        kill_ranks();
      const std::unique_ptr<DiagnosedSnapshots> last = watcher_.finish(command_.died_of(SIGKILL));
      pace_.write_metrics_now(*last);
      if (last->senders.empty() && (watchers_.is_reported() || watchers_.shares(*last)))
        return conclude_with_peers(*last, status);
      report_end(*last);
      watchers_.leave();
    });
    announcer_.tell("");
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
    } else if (!watchers_.is_reported() && !has_ended_ranks_ && watchers_.is_first_to_leave()) {
      announcer_.save(own);
    }
    if (is_killed_by_peers()) return;
    const std::unique_ptr<DiagnosedSnapshots> at_end = watchers_.leave();
    if (at_end && !whole && !watchers_.is_reported()) report_end(*at_end);
  }

  void report_end(DiagnosedSnapshots& seen) {
    for (std::vector<Snapshot>& hang : watchers_.take_ended_hangs())
      ended_hangs_.add(std::move(hang));
    has_finding_ = !seen.diagnosis.job.findings.empty() || ended_hangs_.count() > 0;
    if (ended_hangs_.count() == 0 && !options_.verbose) pace_.tell_slowdown(seen);
    if (ended_hangs_.count() == 0) return announcer_.conclude(seen);
    DiagnosedSnapshots all{seen, ended_hangs_.take()};
    announcer_.conclude_after_kills(all, ended_hangs_.count());
  }

  const RunOptions& options_;
  Signals signals_;
  Announcer announcer_;
  std::optional<RingFolder> rings_;
  std::map<std::string, std::string> variables_;
  PeerWatchers watchers_;
  Watcher watcher_;
  PaceWatch pace_;
  BlindSpotFinder blind_spots_;
  UserCommand command_;
  HangHook hook_;
  EndedHangs ended_hangs_;
  std::optional<Seconds> tell_at_;  // For a report that is held while the command is interrupted.
  bool has_ended_ranks_ = false;
  bool has_lost_rings_ = false;
  bool is_interrupted_ = false;
  bool has_had_ctrl_c_ = false;
  bool has_warned_ = false;
  bool has_finding_ = false;
};

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw Error{"run needs a command, as in: ddpdiag run -- python train.py"};
  reserve_closed_streams();
  try {
    std::optional<Run> run{std::in_place, options};
    const int status = run->follow();
    const bool ended_by_ctrl_c = run->ended_by_ctrl_c();
    run.reset();
    if (ended_by_ctrl_c) die_of_interrupt();
    return status;
  } catch (const CannotStart& error) {
    say(error.what());
    return error.status;
  }
}

}  // namespace ddpdiag
