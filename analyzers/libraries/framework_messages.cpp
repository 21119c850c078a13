// The errors of Ray, vLLM, SGLang and JAX, which start and watch their processes themselves.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> framework_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view lost_worker = "Ray lost {}, a worker that died without an exception.";
  constexpr std::string_view died = "{} died without an exception.";
  constexpr std::string_view engine_died = "a process of vLLM died without an exception.";
  constexpr std::string_view find_killer =
      "look for the OOM killer or a crash in `dmesg` on that host, and read the end of that "
      "process's own log.";
  constexpr std::string_view memory_monitor =
      "Ray killed a worker because its host was running out of memory.";
  constexpr std::string_view less_memory =
      "ask for more host memory, or use less: fewer workers on a host, less offloading to the CPU. "
      "RAY_memory_usage_threshold moves Ray's limit.";
  constexpr std::string_view look_inside =
      "start it under `ddpdiag run --allow-idle`, which shows the late worker's line.";
  constexpr std::string_view engine_failed = "the engine failed, and the log does not say why.";
  constexpr std::string_view read_engine = "read the engine's and its workers' own output.";
  constexpr std::string_view same_program =
      "make every process run the same computations in the same order, and check that all of "
      "them started and reach each other. NCCL_DEBUG=INFO shows how far each came.";
  constexpr std::string_view read_task = "read the end of that task's own log, and `dmesg` there.";
  static constexpr KnownMessage rows[] = {
      // Ray.
      {"due to the node running low on memory", fault, rank_killed, nobody, memory_monitor,
       less_memory},
      {"killed due to memory pressure", fault, rank_killed, nobody, memory_monitor, less_memory},
      {"The actor died unexpectedly", ending, rank_killed, nobody, lost_worker, find_killer},
      {"The worker died unexpectedly", ending, rank_killed, nobody, lost_worker, find_killer},
      {"A worker died or was killed", ending, rank_killed, nobody, lost_worker, find_killer},
      {"has been marked dead because", ending, rank_killed, nobody,
       "a host stopped answering, and Ray gave it up.",
       "check whether that host was preempted, ran out of memory or lost its network."},
      {"ActorUnavailableError", echo, rank_absent, nobody,
       "Ray could not reach an actor, which had probably died.", find_killer},
      {"No available node types can fulfill", names_peer, rendezvous, nobody,
       "Ray has no host with the resources that the job asks for.",
       "compare the request with `ray status`: ask for fewer GPUs or CPUs, or add hosts.", "", "",
       true},
      // vLLM.
      {" died unexpectedly", ending, rank_killed, named, died, find_killer, "proc VllmWorker-",
       "VllmWorker-"},
      {" died unexpectedly", ending, rank_killed, named, died, find_killer,
       "RayWorkerProc rank=", "RayWorkerProc rank="},
      {" died unexpectedly", ending, rank_killed, nobody, engine_died, find_killer, " proc "},
      {" died, exit code: -9", ending, rank_killed, nobody, engine_died, find_killer},
      {" died, exit code: -11", ending, rank_killed, nobody, engine_died, find_killer},
      {"RPC call to ", vague, rank_blocked, nobody, "a worker of vLLM did not answer in time.",
       look_inside, " timed out"},
      {"No available shared memory broadcast block", echo, rank_blocked, nobody,
       "vLLM's processes have waited long for one of them, which hangs or still compiles.",
       look_inside, "", "", true},
      {"EngineDeadError", status, rank_exited, nobody, engine_failed, read_engine},
      {"Engine core initialization failed", status, rank_exited, nobody, engine_failed,
       read_engine},
      {"Engine process failed to start", status, rank_exited, nobody, engine_failed, read_engine},
      {"EngineCore failed to start", status, rank_exited, nobody, engine_failed, read_engine},
      {"EngineCore encountered a fatal", status, rank_exited, nobody, engine_failed, read_engine},
      {"WorkerProc initialization failed", status, rank_exited, nobody, engine_failed, read_engine},
      {"WorkerProc failed", status, rank_exited, nobody, engine_failed, read_engine},
      // SGLang.
      {" scheduler is dead", ending, rank_killed, named, died, find_killer, "", "Rank "},
      {" scheduler died during initialization", ending, rank_killed, named, died, find_killer,
       "exit code: -9", "Rank "},
      {"atchdog timeout (self.watchdog_timeout", vague, rank_blocked, nobody,
       "a step of SGLang did not finish within its watchdog's time.", look_inside},
      {" scheduler died during initialization", status, rank_exited, nobody, engine_failed,
       read_engine},
      {"Received sigquit from a child", status, rank_exited, nobody, engine_failed, read_engine},
      {"SIGQUIT received. signum=", status, rank_exited, nobody, engine_failed, read_engine},
      {"Scheduler hit an exception", status, rank_exited, nobody, engine_failed, read_engine},
      // JAX and XLA.
      {"RESOURCE_EXHAUSTED: Out of memory", fault, rank_exited, writer,
       "{} ran out of device memory.",
       "use a smaller batch, more sharding or rematerialisation, and check "
       "XLA_PYTHON_CLIENT_MEM_FRACTION."},
      {"Thread is unstuck", retraction},
      {"Termination timeout for ", names_peer, rank_absent, nobody,
       "XLA gave up waiting for a device that did not come to a collective.", same_program},
      {" and may be stuck", names_peer, rank_absent, nobody,
       "XLA waits for a device that has not come to a collective or to its clique.", same_program,
       "This thread has been waiting", "", true},
      {" heartbeat timeout", ending, rank_killed, named,
       "{} stopped answering JAX's coordinator: it died or was cut off.", read_task,
       "/task:", "/task:"},
      {"stopped sending heartbeats", ending, rank_killed, nobody,
       "a task stopped answering JAX's coordinator: it died or was cut off.", read_task},
      {"Barrier timed out", names_peer, rendezvous, nobody,
       "not every process of JAX came to a barrier in time.", same_program, "DEADLINE_EXCEEDED"},
      {"Terminating process because the JAX", echo, rank_absent, nobody,
       "JAX ended {} because another task had failed.", "find the task that ended first."},
  };
  return rows;
}

}  // namespace ddpdiag
