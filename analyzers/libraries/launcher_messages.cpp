// How launchers, schedulers and CPython report the end of a process.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> launcher_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view out_of_memory =
      "the OOM killer ended a process of the job: its host ran out of memory.";
  constexpr std::string_view less_memory =
      "ask for more memory, or use less: fewer DataLoader workers, no tensors kept across steps, "
      "one rank loading the checkpoint at a time.";
  constexpr std::string_view killed =
      "a process of the job died of SIGKILL, which is most often the OOM killer's.";
  constexpr std::string_view find_killer =
      "look for the OOM killer in `dmesg` or the scheduler's accounting, and for time or memory "
      "limits.";
  constexpr std::string_view crashed = "a process of the job crashed in native code.";
  constexpr std::string_view find_crash =
      "run it with `python -X faulthandler` to see the line, and check the native libraries that "
      "it calls there.";
  constexpr std::string_view bus_error =
      "a process of the job died of SIGBUS, most often because /dev/shm is full.";
  constexpr std::string_view more_shm =
      "make /dev/shm larger (docker run --shm-size=8g or --ipc=host), and check files that the job "
      "maps into memory.";
  constexpr std::string_view failed = "a process of the job failed, and the log does not say why.";
  constexpr std::string_view whole_log =
      "give ddpdiag the whole log, of all hosts: the error is above this line.";
  constexpr std::string_view hung_up =
      "the launcher got SIGHUP, as when its terminal closes, and ended the job.";
  constexpr std::string_view detach =
      "start it in tmux or with setsid. nohup is not enough, since torchrun handles SIGHUP itself.";
  static constexpr KnownMessage rows[] = {
      {"oom-kill event", fault, rank_killed, nobody, out_of_memory, less_memory},
      {"oom_kill event", fault, rank_killed, nobody, out_of_memory, less_memory},
      {": Out Of Memory", fault, rank_killed, nobody, out_of_memory, less_memory, "task"},
      {"ut of memory: Killed process", fault, rank_killed, nobody, out_of_memory, less_memory},
      {"OOMKilled", fault, rank_killed, nobody, out_of_memory, less_memory, "Reason"},
      {"DUE TO NODE FAILURE", fault, rank_killed, nobody,
       "a host of the job failed, and Slurm ended the job.",
       "start it again. `sacct` and `sinfo -R` name the host."},
      {"Fatal Python error: Segmentation fault", fault, rank_killed, writer, "{} died of SIGSEGV.",
       "check the native libraries that it calls at that line."},
      {"Fatal Python error: Bus error", fault, rank_killed, writer,
       "{} died of SIGBUS, most often because /dev/shm is full.", more_shm},
      {"Caught signal 11", fault, rank_killed, writer, "{} died of SIGSEGV.", find_crash},
      {"Caught signal 7", fault, rank_killed, writer,
       "{} died of SIGBUS, most often because /dev/shm is full.", more_shm},
      {"Received 1 death signal", vague, rank_killed, nobody, hung_up, detach},
      {"Received Signals.SIGHUP death signal", vague, rank_killed, nobody, hung_up, detach},
      // torchrun's line where its rank is not known, mp.spawn, DeepSpeed, Lightning, mpirun and
      // srun.
      {"failed (exitcode: -9)", ending, rank_killed, nobody, killed, find_killer},
      {"failed (exitcode: -11)", ending, rank_killed, nobody, crashed, find_crash},
      {"failed (exitcode: -7)", ending, rank_killed, nobody, bus_error, more_shm},
      {"terminated with signal SIGKILL", ending, rank_killed, nobody, killed, find_killer},
      {"terminated with signal SIGSEGV", ending, rank_killed, nobody, crashed, find_crash},
      {"terminated with signal SIGBUS", ending, rank_killed, nobody, bus_error, more_shm},
      {"died with <Signals.SIGKILL", ending, rank_killed, nobody, killed, find_killer},
      {"died with <Signals.SIGSEGV", ending, rank_killed, nobody, crashed, find_crash},
      {"exits with return code = -9", ending, rank_killed, nobody, killed, find_killer},
      {"exits with return code = -11", ending, rank_killed, nobody, crashed, find_crash},
      {"exits with return code = -7", ending, rank_killed, nobody, bus_error, more_shm},
      {"terminated with code -9", ending, rank_killed, nobody, killed, find_killer},
      {"exited on signal 9", ending, rank_killed, named,
       "{} died of SIGKILL, which is most often the OOM killer's.", find_killer, "",
       "process rank"},
      {"exited on signal 11", ending, rank_killed, named, "{} died of SIGSEGV.", find_crash, "",
       "process rank"},
      {": Segmentation fault", ending, rank_killed, nobody, crashed, find_crash, "srun: error"},
      {": Bus error", ending, rank_killed, nobody, bus_error, more_shm, "srun: error"},
      {": Killed", status, rank_killed, nobody, killed, find_killer, "srun: error"},
      {"failed (exitcode: ", status, rank_exited, nobody, failed, whole_log},
      {"exits with return code = ", status, rank_exited, nobody, failed, whole_log},
      {" terminated with exit code", status, rank_exited, nobody, failed, whole_log},
      {" terminated with signal SIG", status, rank_killed, nobody, failed, whole_log},
      {" exited on signal ", status, rank_killed, nobody, failed, whole_log},
      {"Exited with exit code", status, rank_exited, nobody, failed, whole_log, "srun: error"},
      {"returned non-zero exit status", status, rank_exited, nobody, failed, whole_log,
       "CalledProcessError"},
      {"ProcessRaisedException", status, rank_exited, nobody, failed, whole_log},
      {"ChildFailedError", status, rank_exited, nobody, failed, whole_log},
      {"Fatal Python error: Aborted", status, rank_killed, nobody, failed, whole_log},
      {"DUE TO TIME LIMIT", note, rank_killed, nobody,
       "Slurm ended the job at its time limit. The log does not show whether it was stuck."},
      {"DUE TO PREEMPTION", note, rank_killed, nobody, "Slurm preempted the job."},
      {"SignalException: Process ", vague, rank_killed, nobody, hung_up, detach, "got signal: 1$"},
      {"SignalException: Process ", note, rank_killed, nobody,
       "Something outside the job sent its launcher a signal."},
      {" death signal, shutting down workers", note, rank_killed, nobody,
       "Something outside the job sent its launcher a signal."},
  };
  return rows;
}

}  // namespace ddpdiag
