// How launchers, schedulers and CPython report the end of a process.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> launcher_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view out_of_memory =
      "the OOM killer ended a process of the job: its host ran out of memory.";
  constexpr std::string_view over_limit = "the scheduler ended the job at its limit on memory.";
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
  constexpr std::string_view find_error =
      "look for the error in that process's own output, or run the job under `ddpdiag run`.";
  constexpr std::string_view host_failed = "a host of the job failed, and Slurm ended the job.";
  constexpr std::string_view find_host = "start it again. `sacct` and `sinfo -R` name the host.";
  static constexpr KnownMessage rows[] = {
      {"oom-kill event", fault, rank_killed, nobody, out_of_memory, less_memory},
      {"oom_kill event", fault, rank_killed, nobody, out_of_memory, less_memory},
      {": Out Of Memory", fault, rank_killed, nobody, out_of_memory, less_memory, "task"},
      {"ut of memory: Killed process", fault, rank_killed, nobody, out_of_memory, less_memory},
      {"OOMKilled", fault, rank_killed, nobody, out_of_memory, less_memory, "Reason"},
      {"Exceeded job memory limit", fault, rank_killed, nobody, over_limit, less_memory},
      {"TERM_MEMLIMIT", fault, rank_killed, nobody, over_limit, less_memory},
      {"srun: error: Node failure on ", fault, rank_killed, nobody, host_failed, find_host},
      {"DUE TO NODE FAILURE", fault, rank_killed, nobody, host_failed, find_host},
      {"Fatal Python error: Segmentation fault", fault, rank_killed, writer, "{} died of SIGSEGV.",
       "check the native libraries that it calls at that line."},
      {"Fatal Python error: Bus error", fault, rank_killed, writer,
       "{} died of SIGBUS, most often because /dev/shm is full.", more_shm},
      {"Caught signal 11", fault, rank_killed, writer, "{} died of SIGSEGV.", find_crash},
      {"Caught signal 7", fault, rank_killed, writer,
       "{} died of SIGBUS, most often because /dev/shm is full.", more_shm},
      {".py: error: ", fault, rank_exited, writer, "{} refused its command line.",
       "correct the arguments that the script is started with."},
      {": can't open file ", fault, rank_exited, writer, "{} did not find its script.",
       "correct the script's path, or the folder that the job starts in.", "[Errno "},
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
      // A shell's "run.sh: line 9: 4242 Killed    python train.py".
      {" Killed      ", ending, rank_killed, nobody, killed, find_killer, ": line "},
      {"Segmentation fault ", ending, rank_killed, nobody, crashed, find_crash, "(core dumped)"},
      {"Bus error ", ending, rank_killed, nobody, bus_error, more_shm, "(core dumped)"},
      {": Killed", status, rank_killed, nobody, killed, find_killer, "srun: error"},
      {"failed (exitcode: ", status, rank_exited, nobody, failed, find_error},
      {"exits with return code = ", status, rank_exited, nobody, failed, find_error},
      {" terminated with exit code", status, rank_exited, nobody, failed, find_error},
      {" terminated with signal SIG", status, rank_killed, nobody, failed, find_error},
      {" exited on signal ", status, rank_killed, nobody, failed, find_error},
      {"Exited with exit code", status, rank_exited, nobody, failed, find_error, "srun: error"},
      {"returned non-zero exit status", status, rank_exited, nobody, failed, find_error,
       "CalledProcessError"},
      {"ProcessRaisedException", status, rank_exited, nobody, failed, find_error},
      {"ChildFailedError", status, rank_exited, nobody, failed, find_error},
      {"Fatal Python error: Aborted", status, rank_killed, nobody, failed, find_error},
      {"Exited with exit code", status, rank_exited, nobody, failed, find_error, ".$"},  // LSF
      {"DUE TO TASK FAILURE", status, rank_exited, nobody, failed, find_error},
      {"DUE to SIGNAL", status, rank_killed, nobody, failed, find_error},
      {"terminate called ", status, rank_exited, nobody, failed, find_error},
      {"Aborted (core dumped)", status, rank_killed, nobody, failed, find_error},
      {"HYDRA_FULL_ERROR=1 for a complete", status, rank_exited, nobody, failed, find_error},
      {"Error executing job with overrides", status, rank_exited, nobody, failed, find_error},
      {"process to finish... (failed ", status, rank_exited, nobody, failed, find_error},
  };
  return rows;
}

}  // namespace ddpdiag
