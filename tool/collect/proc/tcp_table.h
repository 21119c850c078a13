// The TCP sockets of a network namespace, as /proc/PID/net/tcp and tcp6 list them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <tuple>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// By inode. IPv4 addresses are written as such, also on an IPv6 socket.
using TcpTable = std::map<std::uint64_t, Socket>;

TcpTable parse_tcp_table(std::string_view text);

struct TcpListing {
  TcpTable sockets;
  // Inodes, by local address, local port and the peer's port.
  std::map<std::tuple<std::string, int, int>, std::uint64_t> by_end;
  Seconds read_at = 0;
};

// To list even a few sockets the kernel walks a table that grows with the host's memory. So looks
// that follow each other at once share a listing. Several threads may use this.
class TcpTables {
 public:
  // Of the process's network namespace.
  std::shared_ptr<const TcpListing> of(int pid);

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<const TcpListing>> latest_;
};

bool is_loopback_address(std::string_view address);

}  // namespace ddpdiag
