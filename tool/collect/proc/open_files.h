// Who holds which file, pipe, socket and lock at one moment. Each table is read when first needed.
// Only links in /proc are read: a stat of the file itself could hang on a dead file server.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tool/collect/proc/tcp_table.h"

namespace ddpdiag {

// Several threads may use it at once.
class OpenFiles {
 public:
  explicit OpenFiles(TcpTables& tcp_tables) : tcp_tables_{tcp_tables} {}

  // What each descriptor links to: a path, "pipe:[123]", "socket:[123]".
  const std::map<int, std::string>& descriptors(int pid);
  std::string link(int pid, int fd);

  // Of the process's network namespace.
  const TcpTable& tcp_table(int pid);
  std::vector<Socket> sockets(int pid);
  std::vector<std::string> gpu_files(int pid);

  // Whom a search covers. `host` reads every process's descriptors, if `known` finds nobody.
  enum class Search : std::uint8_t { known, host };
  std::vector<int> socket_holders(std::uint64_t inode, Search search);
  // Known processes that hold the other end of one of `pid`'s connections.
  std::vector<int> socket_peers(int pid, const Socket& near);
  // Other processes that hold the opposite end of the pipe.
  std::vector<int> pipe_peers(int pid, int fd, Search search);

 private:
  const TcpListing& network_of(int pid);
  template <class Accept>
  std::vector<int> holders(const std::string& link, Search search, Accept accept);

  TcpTables& tcp_tables_;
  std::mutex mutex_;  // Entries do not change once they are in.
  std::map<int, std::map<int, std::string>> descriptors_;
  std::unordered_multimap<std::string_view, std::pair<int, int>> by_link_;  // Pid and descriptor.
  std::map<std::uint64_t, std::shared_ptr<const TcpListing>> networks_;
};

// From the text of /proc/locks: who holds a lock on the file that `waiter` is queued for.
std::vector<int> lock_holders(std::string_view locks, int waiter);

}  // namespace ddpdiag
