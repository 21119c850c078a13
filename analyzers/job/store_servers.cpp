#include "analyzers/job/store_servers.h"

#include <algorithm>

namespace ddpdiag {
namespace {

bool is_open(const Socket& socket) { return !socket.listening && !socket.connecting; }

bool have_other_networks(const Process& one, const Process& other) {
  return one.trace.network != 0 && other.trace.network != 0 &&
         one.trace.network != other.trace.network;
}

// One srun started both. mpirun cannot show that: Open MPI 4's namespaces repeat from job to job.
bool are_of_one_step(const Process& one, const Process& other) {
  return share_variable(one, other, "SLURM_JOB_ID") && share_variable(one, other, "SLURM_STEP_ID");
}

ServerMatch by_address(const StoreServer& one, const StoreServer& other) {
  const Member& first = *one.client;
  const Member& second = *other.client;
  const auto is_local = [](const StoreServer& server) {
    return is_loopback(server.address) || server.address == "0.0.0.0";
  };
  if (is_local(one) && is_local(other)) {
    if (have_other_networks(*first.process, *second.process)) return ServerMatch::different;
    const bool is_known = first.process->trace.network != 0 && second.process->trace.network != 0;
    if (is_known) return ServerMatch::seen;
    return first.host() == second.host() ? ServerMatch::named : ServerMatch::unknown;
  }
  // Debian makes a host's own name a loopback address.
  if (one.name == other.name && (is_local(one) || is_local(other))) return ServerMatch::named;
  if (one.address == other.address) return ServerMatch::named;
  const bool are_resolved = (one.address != one.name) == (other.address != other.name);
  return is_local(one) || is_local(other) || !are_resolved ? ServerMatch::unknown
                                                           : ServerMatch::different;
}

}  // namespace

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1" || address == "localhost";
}

std::string resolved(const Member& member, const std::string& host) {
  const auto found = member.snapshot->addresses.find(host);
  return found == member.snapshot->addresses.end() || found->second.empty() ? host
                                                                            : found->second.front();
}

StoreServers::StoreServers(std::span<const Snapshot> snapshots) {
  if (snapshots.size() > 1) find_namesakes(snapshots);
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      std::set<int> ports;
      for (const Socket& socket : process.sockets) {
        if (socket.listening) ports.insert(socket.local_port);
      }
      for (const Socket& socket : process.sockets) {
        if (!is_open(socket) || !ports.contains(socket.local_port)) continue;
        accepted_.emplace(Connection{socket.peer_address, socket.peer_port, socket.local_address,
                                     socket.local_port},
                          Acceptor{&snapshot, &process});
      }
    }
  }
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      for (const Socket& socket : process.sockets) {
        if (const Acceptor* acceptor = acceptor_of(process, socket))
          connected_hosts_.insert(
              {{&snapshot, acceptor->snapshot}, {acceptor->snapshot, &snapshot}});
      }
    }
  }
}

void StoreServers::find_namesakes(std::span<const Snapshot> snapshots) {
  std::map<std::tuple<std::string, int, std::uint32_t, int, int, std::string>, std::string_view>
      hosts;
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      for (const Communicator& end : process.trace.communicators) {
        if (!end.venue || !end.is_world || end.state == CommunicatorState::creating) continue;
        const std::string address = resolved({.snapshot = &snapshot}, end.venue->host);
        const auto [first, is_new] =
            hosts.try_emplace({address, end.venue->port, end.venue->prefix, end.ordinal,
                               end.group_rank, variable_of(process, "TORCHELASTIC_RESTART_COUNT")},
                              snapshot.host);
        if (first->second != snapshot.host) shared_addresses_.insert(address);
      }
    }
  }
}

const StoreServers::Acceptor* StoreServers::acceptor_of(const Process& client,
                                                        const Socket& socket) const {
  const auto [first, last] = accepted_.equal_range(
      {socket.local_address, socket.local_port, socket.peer_address, socket.peer_port});
  const auto found = std::find_if(first, last, [&](const auto& one) {
    return !is_loopback(socket.peer_address) || !have_other_networks(client, *one.second.process);
  });
  return found == last ? nullptr : &found->second;
}

StoreServer StoreServers::find(const Member& client, const std::string& name, int port) const {
  StoreServer server{&client, name, resolved(client, name), port};
  for (const Socket& socket : client.process->sockets) {
    if (!is_open(socket) || socket.peer_port != port) continue;
    // A process may be the client of several servers that use one port.
    const bool is_named = socket.peer_address == server.address;
    if (server.is_connected && !is_named) continue;
    server.is_connected = true;
    const Acceptor* acceptor = acceptor_of(*client.process, socket);
    server.listener = acceptor != nullptr ? acceptor->process : nullptr;
    if (is_named) break;
  }
  return server;
}

std::vector<std::size_t> StoreServers::keys_of(const StoreServer& server) const {
  const std::hash<std::string> of_text;
  const std::hash<const void*> of_address;
  const Process& client = *server.client->process;
  const Snapshot* host = server.client->snapshot;
  std::vector<std::size_t> keys{of_text(host->host)};
  if (server.listener != nullptr) keys.push_back(of_address(server.listener));
  if (client.trace.network != 0) keys.push_back(client.trace.network);
  if (const std::string step = variable_of(client, "SLURM_STEP_ID"); !step.empty())
    keys.push_back(of_text(variable_of(client, "SLURM_JOB_ID") + '.' + step));
  for (auto pair = connected_hosts_.lower_bound({host, nullptr});
       pair != connected_hosts_.end() && pair->first == host; ++pair) {
    const auto [low, high] = std::minmax({of_address(host), of_address(pair->second)});
    keys.push_back(low * 0x9e3779b97f4a7c15 + high);
  }
  return keys;
}

ServerMatch StoreServers::compare(const StoreServer& one, const StoreServer& other) const {
  if (one.port != other.port || (one.port == 0 && one.name != other.name))
    return ServerMatch::different;
  if (one.listener != nullptr && other.listener != nullptr)
    return one.listener == other.listener ? ServerMatch::seen : ServerMatch::different;
  const Member& first = *one.client;
  const Member& second = *other.client;
  const bool are_apart = first.snapshot != second.snapshot;
  // Address translation or a proxy hides the connection to the store, but not all others.
  if (are_apart && (connected_hosts_.contains({first.snapshot, second.snapshot}) ||
                    are_of_one_step(*first.process, *second.process)))
    return ServerMatch::seen;
  if (one.port == 0)
    return first.host() == second.host() ? ServerMatch::seen : ServerMatch::unknown;
  const ServerMatch server_match = by_address(one, other);
  const bool is_missed = one.is_connected && other.is_connected && one.listener != other.listener;
  if (server_match == ServerMatch::named && are_apart && has_namesake(one))
    return ServerMatch::unknown;
  return is_missed ? std::min(server_match, ServerMatch::unknown) : server_match;
}

}  // namespace ddpdiag
