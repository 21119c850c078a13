#include "tool/collect/proc/tcp_table.h"

#include <arpa/inet.h>

#include <array>
#include <tuple>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr int syn_sent = 2;
constexpr int listening = 10;

// "0100007F:1F90": the address is printed as 32-bit words in the machine's byte order.
std::pair<std::string, int> parse_endpoint(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon != 8 && colon != 32) return {};
  std::array<std::uint32_t, 4> words{};
  for (std::size_t word = 0; word < colon / 8; ++word) {
    words.at(word) = leading_number<std::uint32_t>(text.substr(word * 8, 8), 16);
  }
  const bool mapped = colon == 32 && words[0] == 0 && words[1] == 0 && words[2] == htonl(0xffff);
  std::array<char, INET6_ADDRSTRLEN> address{};
  inet_ntop(colon == 8 || mapped ? AF_INET : AF_INET6, &words.at(mapped ? 3 : 0), address.data(),
            address.size());
  return {address.data(), leading_number(text.substr(colon + 1), 16)};
}

}  // namespace

TcpTable parse_tcp_table(std::string_view text) {
  TcpTable table;
  for (const std::string_view line : tokens(text, "\n")) {
    const auto fields = tokens(line);
    const auto inode = fields.size() < 10 ? 0 : leading_number<std::uint64_t>(fields[9]);
    if (inode == 0) continue;  // The heading, or a socket that no process holds.
    Socket& socket = table[inode];
    std::tie(socket.local_address, socket.local_port) = parse_endpoint(fields[1]);
    const int state = leading_number(fields[3], 16);
    socket.listening = state == listening;
    socket.connecting = state == syn_sent;
    if (socket.listening) continue;
    std::tie(socket.peer_address, socket.peer_port) = parse_endpoint(fields[2]);
    if (socket.connecting) continue;
    socket.unsent_bytes = leading_number<std::uint64_t>(fields[4], 16);
    socket.unread_bytes =
        leading_number<std::uint64_t>(fields[4].substr(fields[4].find(':') + 1), 16);
  }
  return table;
}

std::shared_ptr<const TcpListing> TcpTables::of(int pid) {
  constexpr Seconds lifetime = 0.08;
  const std::uint64_t space = namespace_of(pid, "net");
  const std::scoped_lock lock{mutex_};
  const Seconds oldest = monotonic_now() - lifetime;
  std::erase_if(latest_, [&](const auto& entry) { return entry.second->read_at < oldest; });
  if (const auto known = latest_.find(space); known != latest_.end()) return known->second;
  TcpListing listing{parse_tcp_table(read_or_empty(proc_path(pid, "net/tcp")) +
                                     read_or_empty(proc_path(pid, "net/tcp6")))};
  for (const auto& [inode, one] : listing.sockets)
    listing.by_end[{one.local_address, one.local_port, one.peer_port}] = inode;
  listing.read_at = monotonic_now();
  return latest_[space] = std::make_shared<TcpListing>(std::move(listing));
}

bool is_loopback_address(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace ddpdiag
