// Which hosts to ask, and through what command. ssh, Slurm, MPI and Kubernetes are presets of
// --via.
#pragma once

#include <optional>

#include "tool/cluster/remote/host_list.h"
#include "tool/system/subprocess.h"

namespace ddpdiag {

struct ClusterOptions {
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::optional<std::string> slurm_job;
  std::optional<std::string> k8s_selector;
  std::string k8s_namespace;
  bool mpi = false;
  std::optional<std::string> via;
  std::string remote_program;
  Seconds timeout = 30;
  int parallel = 256;

  [[nodiscard]] bool is_given() const {
    return hosts || hostfile || slurm_job || k8s_selector || mpi || via;
  }
};

struct RemoteCommand {
  Hosts hosts;
  std::string via;        // A shell command, in which {host} stands for the host.
  std::string slurm_job;  // Only this job's processes are wanted.

  // What runs `words` on the host.
  [[nodiscard]] Words command(const std::string& host, const Words& words) const;
};

// Asks the scheduler for the hosts, where there is one. Throws Error.
RemoteCommand find_remote_command(const ClusterOptions& options);

}  // namespace ddpdiag
