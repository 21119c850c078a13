#include <doctest/doctest.h>

#include "tool/collect/discovery/job_membership.h"

using namespace ddpdiag;

namespace {

using Pids = std::set<int>;

struct Host {
  ProcessList listed{{1, {.command = {"init"}}}, {2, {.parent_pid = 1, .command = {"bash"}}}};

  ListedProcess& add(int pid, int parent, std::vector<std::string> command,
                     const Environment& variables = {}) {
    const bool python = command[0] == "python";
    return listed[pid] = {.parent_pid = parent,
                          .is_python = python,
                          .trains = python,
                          .command = std::move(command),
                          .environment = variables,
                          .masters = masters_named_by(Process{.environment = variables})};
  }
  ListedProcess& trainer(int pid, int parent, const Environment& variables = {}) {
    return add(pid, parent, {"python", "train.py"}, variables);
  }
  [[nodiscard]] Pids around(int pid) const { return job_around(listed, pid); }
};

Environment by_hand(int rank, int port, const char* host = "localhost") {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", "2"},
          {"MASTER_ADDR", host},
          {"MASTER_PORT", std::to_string(port)}};
}

Environment slurm_task(int rank, const char* job, const char* step) {
  return {{"SLURM_PROCID", std::to_string(rank)},
          {"SLURM_NTASKS", "2"},
          {"SLURM_JOB_ID", job},
          {"SLURM_STEP_ID", step}};
}

}  // namespace

TEST_CASE("any process of a torchrun job leads to all of it, and not to the job beside it") {
  Host host;
  for (const int base : {10, 20}) {
    host.add(base, 2, {"python", "/env/bin/torchrun", "train.py"});
    host.trainer(base + 1, base, by_hand(0, base));
    host.trainer(base + 2, base, by_hand(1, base));
    host.trainer(base + 3, base + 2, by_hand(1, base)).forked = true;
    host.add(base + 4, base + 3, {"ffmpeg"});
  }
  for (int pid = 10; pid <= 14; ++pid) CHECK(host.around(pid) == Pids{10, 11, 12, 13, 14});
}

TEST_CASE("a spawned rank leads to its parent and its siblings") {
  Host host;
  host.trainer(10, 2);
  host.trainer(20, 2);
  for (const int pid : {11, 12}) {
    host.add(pid, 10, {"python", "-c", "from multiprocessing.spawn import spawn_main"});
  }
  CHECK(host.around(12) == Pids{10, 11, 12});
}

TEST_CASE("ranks started by hand are joined by their master, not by their shell") {
  Host host;
  host.add(3, 1, {"bash"});
  host.trainer(10, 2, by_hand(0, 100));
  host.trainer(11, 3, by_hand(1, 100, "127.0.0.1"));
  host.trainer(20, 2, by_hand(1, 200));
  host.add(30, 2, {"vim"}, by_hand(0, 100));
  host.trainer(40, 1, by_hand(1, 100)).network = 7;  // Another container's localhost.
  CHECK(host.around(10) == Pids{10, 11});
}

TEST_CASE("ranks that one process launched as MPI does stay together despite their masters") {
  Host host;
  const auto mpi = [](const char* rank) {
    return Environment{{"OMPI_COMM_WORLD_RANK", rank}, {"OMPI_COMM_WORLD_SIZE", "2"}};
  };
  host.add(10, 2, {"launch"});
  host.add(11, 10, {"bash", "wrapper.sh"}, mpi("0"));
  host.trainer(12, 11, mpi("0"));
  host.trainer(13, 10, mpi("1"));
  host.add(20, 2, {"mpirun"});
  host.trainer(21, 20, mpi("1"));
  CHECK(host.around(13) == Pids{11, 12, 13});
  CHECK(host.around(21) == Pids{20, 21});
}

TEST_CASE("the tasks of a Slurm step are found from each other and from srun") {
  Host host;
  host.add(5, 2, {"srun", "python", "train.py"}, {{"SLURM_JOB_ID", "7"}});
  host.add(6, 1, {"slurmstepd"});
  host.trainer(10, 6, slurm_task(0, "7", "0"));
  host.trainer(11, 6, slurm_task(1, "7", "0"));
  host.trainer(20, 1, slurm_task(0, "77", "0"));
  CHECK(host.around(10) == Pids{10, 11});
  CHECK(host.around(5) == Pids{5, 10, 11});
}

TEST_CASE("two jobs of one batch script stay apart") {
  Host host;
  const Environment batch{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_JOB_ID", "7"}};
  host.add(5, 1, {"bash", "job.sh"}, batch);
  host.trainer(10, 5, batch);
  host.trainer(20, 5, batch);
  CHECK(host.around(10) == Pids{10});
}

TEST_CASE("trainers that are connected belong together, those that share a server do not") {
  Host host;
  const Socket to_tracker{"10.0.0.1", 50, "10.0.0.9", 443};
  host.trainer(10, 2).sockets = {{"127.0.0.1", 1, "127.0.0.1", 2}, to_tracker};
  host.trainer(11, 2).sockets = {{"127.0.0.1", 2, "127.0.0.1", 1}};
  host.trainer(20, 2).sockets = {to_tracker};
  CHECK(host.around(10) == Pids{10, 11});
}

TEST_CASE("parents that form a loop end the search") {
  Host host;
  host.trainer(10, 11).forked = true;
  host.trainer(11, 10).forked = true;
  CHECK(host.around(10) == Pids{10, 11});
}
