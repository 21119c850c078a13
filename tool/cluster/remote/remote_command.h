// Which hosts to ask, and through what command. ssh, Slurm, MPI and Kubernetes are presets of
// --via.
#pragma once

#include <optional>

#include "tool/cluster/remote/remote_hosts.h"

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

// Asks the scheduler for the hosts, where there is one. Throws Error.
RemoteHosts find_remote_hosts(const ClusterOptions& options);

}  // namespace ddpdiag
