#include "analyzers/explain/masters.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"
#include "analyzers/job/store_servers.h"

namespace ddpdiag {

std::string master_of(const Member& member) {
  const Store store = store_of(member);
  if (store.port == 0) return store.host;
  const std::string address = resolved(member, store.host);
  const bool is_here = is_loopback(address) || store.host == member.snapshot->host ||
                       address == resolved(member, member.snapshot->host);
  return fmt::format("{}:{}", is_here ? resolved(member, member.snapshot->host) : address,
                     store.port);
}

std::string progress_of(const Member& member) {
  const Store store = store_of(member);
  if (!member.trace().store && member.world() == nullptr) return "has not begun";
  if (member.is_gone()) return "ended";
  if (listener_on(member, store.port) == member.process) return "listens";
  const bool has_socket = std::ranges::any_of(member.process->sockets, [&](const Socket& socket) {
    return socket.peer_port == store.port && !socket.connecting;
  });
  return store.connected || has_socket ? "is connected" : "tries to connect";
}

}  // namespace ddpdiag
