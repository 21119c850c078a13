// Whether two processes met at one store. An equal port or name does not show that: every host has
// a 127.0.0.1:29500, and every copy of a container network a host called "master".
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "analyzers/job/job.h"

namespace ddpdiag {

bool is_loopback(std::string_view address);

// What the name stands for on the member's host, or the name itself.
std::string resolved(const Member& member, const std::string& host);

// A store, as one process knows it.
struct StoreServer {
  const Member* client = nullptr;
  std::string name;  // Or a FileStore's path, with port 0.
  std::string address;
  int port = 0;
  bool is_connected = false;
  const Process* listener = nullptr;  // It holds the other end of that connection.
};

enum class ServerMatch : std::uint8_t {
  different,
  unknown,
  named,  // Both were given one address, which stands for one host as far as was seen.
  seen,
};

class StoreServers {
 public:
  explicit StoreServers(std::span<const Snapshot> snapshots);

  [[nodiscard]] StoreServer find(const Member& client, const std::string& name, int port) const;
  [[nodiscard]] ServerMatch compare(const StoreServer& one, const StoreServer& other) const;
  // compare() gives `seen` only for servers that have one of these in common.
  [[nodiscard]] std::vector<std::size_t> keys_of(const StoreServer& server) const;
  // Two hosts hold the same place in a group at this address, so there are two such networks.
  [[nodiscard]] bool has_namesake(const StoreServer& server) const {
    return shared_addresses_.contains(server.address);
  }

 private:
  // The client's address and port, then the server's.
  using Connection = std::tuple<std::string_view, int, std::string_view, int>;
  struct Acceptor {
    const Snapshot* snapshot = nullptr;
    const Process* process = nullptr;
  };

  void find_namesakes(std::span<const Snapshot> snapshots);
  [[nodiscard]] const Acceptor* acceptor_of(const Process& client, const Socket& socket) const;

  std::multimap<Connection, Acceptor> accepted_;
  std::set<std::pair<const Snapshot*, const Snapshot*>> connected_hosts_;  // Both ways.
  std::set<std::string> shared_addresses_;
};

}  // namespace ddpdiag
