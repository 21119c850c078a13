// Where processes expect to meet their peers, and what those host names mean on this host.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/proc/tcp_table.h"

namespace ddpdiag {

struct Master {
  std::string host;
  int port = 0;

  auto operator<=>(const Master&) const = default;  // NOLINT(modernize-use-nullptr)
};

// From its store or its stacks; failing those, from its environment.
std::set<Master> masters_named_by(const Process& process);

std::string this_host_name();

// The addresses of `name` in the text of a hosts file.
std::vector<std::string> addresses_in_hosts_file(std::string_view text, std::string_view name);

// Asks once for each name, and does not wait long for a name server.
class Resolver {
 public:
  // As process `pid`, whose container may have a hosts file of its own. Empty if unknown.
  const std::vector<std::string>& addresses(const std::string& name, int pid);

  // Whether `name` is the network namespace that has these sockets.
  bool is_local(const std::string& name, int pid, const TcpTable& sockets);

 private:
  std::map<std::string, std::vector<std::string>> known_;
};

}  // namespace ddpdiag
