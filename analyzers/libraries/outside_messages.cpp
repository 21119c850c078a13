// How schedulers, launchers and servers report that something outside the job has ended it.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> outside_messages() {
  using enum MessageKind;
  using enum Accused;
  constexpr Cause cause = Cause::ended_from_outside;
  constexpr std::string_view time_limit = "the scheduler ended the job at its time limit.";
  constexpr std::string_view more_time =
      "ask for more time, or resume from a checkpoint. If the job should have finished by then, "
      "start it under `ddpdiag run`, which reports a hang when it begins.";
  constexpr std::string_view preempted = "the scheduler preempted the job.";
  constexpr std::string_view resume = "start it again, from its last checkpoint.";
  constexpr std::string_view interrupted = "Ctrl-C, or another SIGINT, ended the job.";
  constexpr std::string_view attach_first =
      "nothing, if that was meant. If the job seemed to hang, use `ddpdiag attach` before ending "
      "it.";
  constexpr std::string_view hung_up =
      "the launcher got SIGHUP, as when its terminal closes, and ended the job.";
  constexpr std::string_view detach =
      "start it in tmux or with setsid. nohup is not enough, since torchrun handles SIGHUP itself.";
  constexpr std::string_view signalled = "a signal from outside ended the job.";
  constexpr std::string_view find_sender =
      "nothing, if that was meant. Otherwise look in the scheduler's accounting for the reason, "
      "which may be a failure on another host.";
  constexpr std::string_view shut_down = "the server was told to shut down.";
  // A scheduler knows why, and a launcher only which signal came: the earlier row is told.
  static constexpr KnownMessage rows[] = {
      {"DUE TO TIME LIMIT", outside, cause, nobody, time_limit, more_time, "***"},
      {"PBS: job killed: walltime", outside, cause, nobody, time_limit, more_time},
      {"TERM_RUNLIMIT", outside, cause, nobody, time_limit, more_time},
      {"DUE TO PREEMPTION", outside, cause, nobody, preempted, resume, "***"},
      {"DUE TO JOB REQUEUE", outside, cause, nobody, "the scheduler requeued the job.", resume,
       "***"},
      {" CANCELLED AT ", outside, cause, nobody, "the job was cancelled, as by scancel.",
       find_sender, "***"},
      {"TERM_OWNER", outside, cause, nobody, "the job was cancelled by its owner.", attach_first},
      {"Received 1 death signal", outside, cause, nobody, hung_up, detach},
      {"SIGHUP death signal", outside, cause, nobody, hung_up, detach},
      {"SignalException: Process ", outside, cause, nobody, hung_up, detach, "got signal: 1$"},
      {"KeyboardInterrupt", outside, cause, nobody, interrupted, attach_first,
       "KeyboardInterrupt$"},
      {"Detected KeyboardInterrupt", outside, cause, nobody, interrupted, attach_first},
      {"Keyboard interrupt", outside, cause, nobody, interrupted, attach_first},
      {"Received 2 death signal", outside, cause, nobody, interrupted, attach_first},
      {"SIGINT death signal", outside, cause, nobody, interrupted, attach_first},
      {"SignalException: Process ", outside, cause, nobody, interrupted, attach_first,
       "got signal: 2$"},
      {"Main process received SIGINT", outside, cause, nobody, interrupted, attach_first},
      {"Main process received SIGTERM", outside, cause, nobody, signalled, find_sender},
      {"Received SIGTERM: ", outside, cause, nobody, signalled, find_sender},
      {"*** SIGTERM received at time=", outside, cause, nobody, signalled, find_sender},
      {"SignalException: Process ", outside, cause, nobody, signalled, find_sender},
      {" death signal, shutting down workers", outside, cause, nobody, signalled, find_sender},
      // A server has no other end, so these have no fix and give no finding.
      {"API server: shutdown triggered", outside, cause, nobody, shut_down},
      {"trigger received signal=SIG", outside, cause, nobody, shut_down},
      {"Shutting down FastAPI HTTP server", outside, cause, nobody, shut_down},
      {"SIGTERM received. signum=", outside, cause, nobody, shut_down},
  };
  return rows;
}

}  // namespace ddpdiag
