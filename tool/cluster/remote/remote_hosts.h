// The hosts of a job, each with the commands that reach it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tool/system/subprocess.h"

namespace ddpdiag {

inline constexpr std::string_view host_placeholder = "{host}";

// A shell command to which the words of `ddpdiag collect` are added. {host} stands for the host.
struct Route {
  std::string via;
  std::string via_without_gpus;  // For when Slurm refuses the step that `via` asks for.
  std::string container;
  bool is_sidecar = false;  // Its failure says nothing about the job.
};

struct RemoteHost {
  std::string name;
  std::vector<Route> routes;  // All are asked: a pod has one for each running container.
  std::string obstacle;       // What the scheduler knows to be wrong. Told if no rank is seen.
};

struct RemoteHosts {
  std::vector<RemoteHost> hosts;
  std::string slurm_jobs;  // Separated by commas. Only their processes are wanted.
  bool are_pods = false;   // Each has processes of its own, whatever its host name.
  std::vector<std::string> notes;
};

// What runs `words` on the host.
Words remote_words(std::string via, const std::string& host, const Words& words);

// What a scheduler's command prints. Throws an Error that says what was `wanted`.
std::string ask_scheduler(const Words& words, Seconds patience, std::string_view wanted);

}  // namespace ddpdiag
