#include "tool/cluster/peers/peer_registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <utility>

#include "tool/collect/masters.h"

namespace ddpdiag {
namespace {

constexpr const char* no_launch = "0";

std::string file_of(const std::string& name, std::string_view state) {
  return fmt::format("runs/{}.{}", name, state);
}

std::string instance_of(const std::string& file) { return file.substr(0, file.rfind('.')); }

// The same for all instances that one srun or mpirun started.
std::string launch_id() {
  if (std::getenv("SLURM_STEP_ID") == nullptr && std::getenv("PMIX_NAMESPACE") == nullptr)
    return no_launch;
  std::string values;
  for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}) {
    if (const char* value = std::getenv(name)) values += fmt::format("{} ", value);
  }
  // Open MPI 4's namespaces repeat, unlike the key that it draws for each job.
  if (const char* mpi_job = std::getenv("PMIX_NAMESPACE")) {
    const char* key = std::getenv("OMPI_MCA_orte_precondition_transports");
    values = fmt::format("{} {}", mpi_job, key != nullptr ? key : "");
  }
  return fmt::format("{:x}", std::hash<std::string>{}(values));
}

}  // namespace

std::string Peer::host() const { return name.substr(name.find('-', name.find('-') + 1) + 1); }

PeerRegistry::PeerRegistry(SharedFolder& shared) : shared_{shared}, launch_{launch_id()} {
  std::random_device random;
  std::string host = this_host_name();
  std::ranges::replace(host, '/', '_');
  own_name_ = fmt::format("{}-{:x}{:x}-{}", launch_, random(), random(), host);
  shared_.make_folder("runs");
  files_at_start_ = shared_.list("runs");
  for (const std::string& file : files_at_start_) seen_.insert(instance_of(file));
  seen_.insert(own_name_);
  show_life("started");
}

// The new file comes first, so that the instance is never without one.
void PeerRegistry::show_life(std::string_view state) {
  std::string file = file_of(own_name_, state);
  if (!shared_.post(file)) return;
  if (!sign_of_life_.empty()) shared_.remove(sign_of_life_);
  sign_of_life_ = std::move(file);
}

void PeerRegistry::greet_newcomers() {
  if (is_under_way_ || launch_ != no_launch) return;
  const std::size_t count = seen_.size();
  for (const std::string& file : shared_.list("runs")) seen_.insert(instance_of(file));
  if (seen_.size() > count) show_life(fmt::format("saw{}", seen_.size()));
}

void PeerRegistry::note_under_way() {
  if (!std::exchange(is_under_way_, true)) show_life("running");
}

void PeerRegistry::note_ended(std::string_view last_snapshot) {
  shared_.post(file_of(own_name_, "ended"), last_snapshot);
}

std::vector<Peer> PeerRegistry::peers() {
  std::map<std::string, Peer> by_name;
  for (const std::string& file : shared_.list("runs")) {
    const std::string name = instance_of(file);
    if (name == own_name_) continue;
    const bool launched_with_us = launch_ != no_launch && name.starts_with(launch_ + '-');
    Peer& peer = by_name.try_emplace(name, Peer{name}).first->second;
    peer.is_current |=
        launched_with_us || !files_at_start_.contains(file) || current_.contains(name);
    peer.has_ended |= file.ends_with(".ended");
  }
  std::vector<Peer> peers;
  for (auto& [name, peer] : by_name) {
    if (peer.is_current || !peer.has_ended) peers.push_back(std::move(peer));
  }
  return peers;
}

std::optional<std::string> PeerRegistry::last_snapshot_of(const Peer& peer) const {
  return shared_.read(file_of(peer.name, "ended"));
}

void PeerRegistry::clear(const std::vector<Peer>& peers) {
  std::set<std::string> names{own_name_};
  for (const Peer& peer : peers) names.insert(peer.name);
  for (const std::string& file : shared_.list("runs")) {
    if (names.contains(instance_of(file))) shared_.remove("runs/" + file);
  }
  shared_.remove_if_empty("runs");
}

}  // namespace ddpdiag
