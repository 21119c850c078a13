#include "analyzers/job/startup.h"

#include <algorithm>

namespace ddpdiag {

bool is_established(const Member& member) {
  const Communicator* world = member.world();
  return world != nullptr && world->state != CommunicatorState::creating &&
         world->state != CommunicatorState::failed;
}

bool is_starting(const Member& member) {
  const auto& store = member.trace().store;
  if (store && !store->connected && member.trace().source == TraceSource::shim) return true;
  return !is_established(member) && (store || member.world() != nullptr);
}

const Process* listener_on(const Member& member, int port) {
  for (const Process& process : member.snapshot->processes) {
    const bool listens = std::ranges::any_of(process.sockets, [&](const Socket& socket) {
      return socket.listening && socket.local_port == port;
    });
    if (listens) return &process;
  }
  return nullptr;
}

}  // namespace ddpdiag
