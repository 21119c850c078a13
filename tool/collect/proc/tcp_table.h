// The TCP sockets of a network namespace, as /proc/PID/net/tcp and tcp6 list them.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// By inode. IPv4 addresses are written as such, also on an IPv6 socket.
using TcpTable = std::map<std::uint64_t, Socket>;

TcpTable parse_tcp_table(std::string_view text);
TcpTable read_tcp_table(int pid);

bool is_loopback_address(std::string_view address);

}  // namespace ddpdiag
