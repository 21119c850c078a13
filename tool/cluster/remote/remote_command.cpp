#include "tool/cluster/remote/remote_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "tool/collect/proc/proc_file.h"
#include "tool/import/files.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

constexpr std::string_view placeholder = "{host}";

constexpr const char* via_ssh = "ssh -T -o BatchMode=yes -- {host}";
constexpr const char* via_mpi = "mpirun -n 1 --host {host} --bind-to none";
// The step shares the job's CPUs and memory, and takes none of its GPUs.
constexpr const char* via_slurm =
    "srun --jobid={} --overlap --nodes=1 --ntasks=1 --nodelist={{host}} --gres=none --mpi=none "
    "--cpu-bind=none --chdir=/ --job-name=ddpdiag --quiet";

std::string ask(const Words& words, Seconds patience, std::string_view wanted) {
  Outcome outcome = run_and_wait(words, patience);
  if (outcome.status == 0) return std::move(outcome.output);
  throw Error{fmt::format("{} did not give {}: {}.", words[0], wanted, complaint_of(outcome))};
}

RemoteCommand slurm_route(const std::string& job, Seconds patience) {
  const std::string answer = ask({"squeue", "--noheader", "--jobs=" + job, "--format=%A %T %N"},
                                 patience, "the nodes of job " + job);
  const auto lines = tokens(answer, "\n");
  if (lines.empty()) throw Error{fmt::format("Slurm job {} has ended.", job)};
  if (lines.size() > 1) {
    throw Error{fmt::format("{} stands for {} Slurm jobs. Name one, such as {}.", job, lines.size(),
                            lines[0].substr(0, lines[0].find(' ')))};
  }
  const auto fields = tokens(lines[0]);
  if (fields.size() < 3) throw Error{fmt::format("Slurm job {} has no nodes yet.", job)};
  return {parse_host_list(fields[2]), fmt::format(via_slurm, shell_word(fields[0])),
          std::string{fields[0]}};
}

RemoteCommand kubernetes_route(const std::string& selector, const ClusterOptions& options) {
  Words list{"kubectl", "get", "pods", "--selector=" + selector, "--output=name"};
  std::string via = "kubectl exec";
  if (!options.k8s_namespace.empty()) {
    list.push_back("--namespace=" + options.k8s_namespace);
    via += " --namespace=" + shell_word(options.k8s_namespace);
  }
  Hosts pods = parse_host_list(ask(list, options.timeout, "the pods"));
  if (pods.empty()) throw Error{fmt::format("no pod matches {}.", selector)};
  for (std::string& pod : pods) pod.erase(0, pod.rfind('/') + 1);
  return {std::move(pods), via + " {host} --"};
}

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

RemoteCommand preset(const ClusterOptions& options, bool has_hosts) {
  if (options.slurm_job) return slurm_route(*options.slurm_job, options.timeout);
  if (options.k8s_selector) return kubernetes_route(*options.k8s_selector, options);
  if (!options.mpi) return {.via = via_ssh};
  if (has_hosts) return {.via = via_mpi};
  return {parse_host_list(
              ask({"mpirun", "--map-by", "ppr:1:node", "hostname"}, options.timeout, "its hosts")),
          via_mpi};
}

}  // namespace

Words RemoteCommand::command(const std::string& host, const Words& words) const {
  std::string line = via;
  for (auto at = line.find(placeholder); at != std::string::npos; at = line.find(placeholder, at)) {
    line.replace(at, placeholder.size(), host);
  }
  // ssh gives its words to a shell on the other side. The others run them as they are.
  const std::string program = line.substr(0, line.find(' '));
  const bool is_ssh = program == "ssh" || program.ends_with("/ssh");
  Words command{"/bin/sh", "-c", line + R"( "$@")", "sh"};
  for (const std::string& word : words) command.push_back(is_ssh ? shell_word(word) : word);
  return command;
}

RemoteCommand find_remote_command(const ClusterOptions& options) {
  if (options.via && options.via->find(placeholder) == std::string::npos) {
    throw Error{"--via needs {host} in it, as in: --via 'ssh {host}'"};
  }
  std::optional<Hosts> hosts = named_hosts(options);
  RemoteCommand route = preset(options, hosts.has_value());
  if (hosts) route.hosts = std::move(*hosts);
  if (options.via) route.via = *options.via;
  if (route.hosts.empty())
    throw Error{"there is no host to ask: name some with --hosts or --hostfile."};
  return route;
}

}  // namespace ddpdiag
