#include "tool/cluster/remote/remote_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "tool/cluster/remote/host_list.h"
#include "tool/cluster/remote/kubernetes.h"
#include "tool/cluster/remote/slurm.h"
#include "tool/import/files.h"

namespace ddpdiag {
namespace {

constexpr const char* via_ssh = "ssh -T -o BatchMode=yes -- {host}";
constexpr const char* via_mpi = "mpirun -n 1 --host {host} --bind-to none";

std::optional<Hosts> named_hosts(const ClusterOptions& options) {
  if (options.hosts) return parse_host_list(*options.hosts);
  if (!options.hostfile) return std::nullopt;
  try {
    std::string text;
    read_input(*options.hostfile, text);
    return parse_host_file(text);
  } catch (const Error& error) {
    throw Error{fmt::format("{}: {}", *options.hostfile, error.what())};
  }
}

void keep_only(const Hosts& named, RemoteHosts& found) {
  for (const std::string& name : named) {
    if (std::ranges::count(found.hosts, name, &RemoteHost::name) == 0)
      throw Error{fmt::format("{} is not among the job's running hosts.", name)};
  }
  std::erase_if(found.hosts,
                [&](const RemoteHost& host) { return std::ranges::count(named, host.name) == 0; });
}

RemoteHosts preset(const ClusterOptions& options, std::optional<Hosts> named) {
  RemoteHosts found;
  if (options.slurm_job || options.k8s_selector) {
    found = options.slurm_job
                ? find_slurm_nodes(*options.slurm_job, options.timeout)
                : find_pods(*options.k8s_selector, options.k8s_namespace, options.timeout);
    if (!named) return found;
    if (!options.via) {
      keep_only(*named, found);
      return found;
    }
    found.hosts.clear();  // The user's command may know them by other names.
  }
  if (options.mpi && !named) {
    named = parse_host_list(ask_scheduler({"mpirun", "--map-by", "ppr:1:node", "hostname"},
                                          options.timeout, "its hosts"));
  }
  for (std::string& name : named.value_or(Hosts{}))
    found.hosts.push_back({std::move(name), {{options.mpi ? via_mpi : via_ssh}}});
  return found;
}

}  // namespace

RemoteHosts find_remote_hosts(const ClusterOptions& options) {
  if (options.via && options.via->find(host_placeholder) == std::string::npos) {
    throw Error{"--via needs {host} in it, as in: --via 'ssh {host}'"};
  }
  RemoteHosts found = preset(options, named_hosts(options));
  if (found.hosts.empty())
    throw Error{"there is no host to ask: name some with --hosts or --hostfile."};
  for (RemoteHost& host : found.hosts) {
    if (options.via && !host.routes.empty()) host.routes = {{*options.via}};
  }
  return found;
}

}  // namespace ddpdiag
