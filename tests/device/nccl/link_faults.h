// Breaks the socket transport below NCCL's proxy thread, where a real network would fail.
// Bootstrap and RAS use other sockets, and stay alive.
#pragma once

namespace device::nccl {

enum class LinkState { working, stalled, closed };

void install_link_faults();

// The link breaks for good when the proxy comes to send this buffer. Earlier data still arrives,
// though its kernel may have ended long before the proxy gets to it.
void break_link_at(const void* buffer, LinkState state);

}  // namespace device::nccl
