#include "tool/collect/proc/open_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

std::string descriptor_path(int pid, int fd) { return fmt::format("/proc/{}/fd/{}", pid, fd); }

// The link's own mode tells how the file was opened.
bool is_open_for_writing(int pid, int fd) {
  struct stat status {};
  return lstat(descriptor_path(pid, fd).c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0;
}

}  // namespace

const std::map<int, std::string>& OpenFiles::descriptors(int pid) {
  std::unique_lock lock{mutex_};
  if (const auto known = descriptors_.find(pid); known != descriptors_.end()) return known->second;
  lock.unlock();
  std::map<int, std::string> links;
  for (const int fd : numbered_entries(proc_path(pid, "fd")))
    links[fd] = link_target(descriptor_path(pid, fd));
  lock.lock();
  const auto [entry, added] = descriptors_.try_emplace(pid, std::move(links));
  if (added) {
    for (const auto& [fd, target] : entry->second) by_link_.emplace(target, std::pair{pid, fd});
  }
  return entry->second;
}

std::string OpenFiles::link(int pid, int fd) {
  const auto& links = descriptors(pid);
  const auto found = links.find(fd);
  return found == links.end() ? std::string{} : found->second;
}

const TcpListing& OpenFiles::network_of(int pid) {
  const std::uint64_t space = namespace_of(pid, "net");
  std::unique_lock lock{mutex_};
  if (const auto known = networks_.find(space); known != networks_.end()) return *known->second;
  lock.unlock();
  auto listing = tcp_tables_.of(pid);
  lock.lock();
  return *networks_.try_emplace(space, std::move(listing)).first->second;
}

const TcpTable& OpenFiles::tcp_table(int pid) { return network_of(pid).sockets; }

std::vector<Socket> OpenFiles::sockets(int pid) {
  std::set<std::uint64_t> inodes;
  for (const auto& [fd, target] : descriptors(pid)) inodes.insert(inode_in_link(target, "socket"));
  inodes.erase(0);
  std::vector<Socket> found;
  if (inodes.empty()) return found;
  const TcpTable& table = tcp_table(pid);
  for (const std::uint64_t inode : inodes) {
    if (const auto socket = table.find(inode); socket != table.end())
      found.push_back(socket->second);
  }
  return found;
}

std::vector<std::string> OpenFiles::gpu_files(int pid) {
  std::set<std::string> paths;
  for (const auto& [fd, target] : descriptors(pid)) {
    if (target.starts_with("/dev/nvidia") || target == "/dev/kfd") paths.insert(target);
  }
  return {paths.begin(), paths.end()};
}

template <class Accept>
std::vector<int> OpenFiles::holders(const std::string& link, Search search, Accept accept) {
  std::set<int> found;
  {
    const std::scoped_lock lock{mutex_};
    for (auto [file, end] = by_link_.equal_range(link); file != end; ++file) {
      const auto [pid, fd] = file->second;
      if (accept(pid, fd)) found.insert(pid);
    }
  }
  if (!found.empty() || search == Search::known) return {found.begin(), found.end()};
  for (const int pid : numbered_entries("/proc")) descriptors(pid);
  return holders(link, Search::known, accept);
}

std::vector<int> OpenFiles::socket_holders(std::uint64_t inode, Search search) {
  return holders(fmt::format("socket:[{}]", inode), search, [](int, int) { return true; });
}

std::vector<int> OpenFiles::socket_peers(int pid, const Socket& near) {
  const auto& by_end = network_of(pid).by_end;
  const auto far = by_end.find({near.peer_address, near.peer_port, near.local_port});
  return far == by_end.end() ? std::vector<int>{} : socket_holders(far->second, Search::known);
}

std::vector<int> OpenFiles::pipe_peers(int pid, int fd, Search search) {
  const bool writes = is_open_for_writing(pid, fd);
  return holders(link(pid, fd), search, [&](int other, int other_fd) {
    return other != pid && is_open_for_writing(other, other_fd) != writes;
  });
}

std::vector<int> lock_holders(std::string_view locks, int waiter) {
  // "1: FLOCK ADVISORY WRITE 41 fe:00:77 0 EOF" is followed by those that it blocks:
  // "1: -> FLOCK ADVISORY WRITE 42 fe:00:77 0 EOF". A lock of an open file description has pid -1.
  std::set<int> found;
  int holder = 0;
  for (const std::string_view line : tokens(locks, "\n")) {
    const auto fields = tokens(line);
    if (fields.size() < 6) continue;
    if (fields[1] != "->") {
      holder = leading_number(fields[4]);
    } else if (holder > 0 && leading_number(fields[5]) == waiter) {
      found.insert(holder);
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace ddpdiag
