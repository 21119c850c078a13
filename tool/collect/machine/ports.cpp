#include "tool/collect/machine/ports.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/tcp_table.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds patience_with_ports = 0.5;
constexpr std::size_t max_network_namespaces = 16;

std::uint64_t sum_of_files(const std::string& folder, std::initializer_list<const char*> names) {
  std::uint64_t sum = 0;
  for (const char* name : names)
    sum += leading_number<std::uint64_t>(read_or_empty(folder + '/' + name));
  return sum;
}

std::string address_text(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
    return {};
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// Of the calling process's namespace. `pid` is in it too, and may have mounted its /sys.
std::vector<PortState> read_interfaces(std::uint64_t space, int pid) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list{first, freeifaddrs};
  std::map<std::string, PortState> by_name;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    PortState& port = by_name[entry->ifa_name];
    port.is_up = (entry->ifa_flags & IFF_RUNNING) != 0;
    if (std::string address = address_text(entry->ifa_addr); !address.empty())
      port.addresses.push_back(std::move(address));
  }
  std::vector<PortState> ports;
  for (auto& [name, port] : by_name) {
    port.space = space;
    port.name = name;
    // A host of containers has hundreds of links without an address.
    if (!port.addresses.empty()) {
      const std::string folder = proc_path(pid, "root/sys/class/net/" + name);
      port.downs = sum_of_files(folder, {"carrier_down_count"});
      port.errors = sum_of_files(folder, {"statistics/rx_errors", "statistics/tx_errors"});
    }
    ports.push_back(std::move(port));
  }
  return ports;
}

// A line for each port. It changes the namespace of its process, so it is for an IoProcess.
std::string describe_ports(const std::map<std::uint64_t, int>& pids_by_space, int parent) {
  std::vector<PortState> ports = read_infiniband_ports("/sys/class/infiniband");
  std::ranges::move(read_interfaces(namespace_of(parent, "net"), parent),
                    std::back_inserter(ports));
  for (const auto& [space, pid] : pids_by_space) {
    const Descriptor door{open(proc_path(pid, "ns/net").c_str(), O_RDONLY | O_CLOEXEC)};
    if (getpid() != parent && setns(door.get(), CLONE_NEWNET) == 0)
      std::ranges::move(read_interfaces(space, pid), std::back_inserter(ports));
  }
  std::string text;
  for (const auto& [space, name, number, is_up, downs, errors, addresses] : ports)
    text += fmt::format("{} {} {} {:d} {} {} {}\n", space, name, number, is_up, downs, errors,
                        fmt::join(addresses, " "));
  return text;
}

std::vector<PortState> parse_ports(std::string_view text) {
  std::vector<PortState> ports;
  for (const std::string_view line : tokens(text, "\n")) {
    const std::vector<std::string_view> words = tokens(line);
    if (words.size() < 6) continue;
    const auto number = [&](std::size_t index) {
      return leading_number<std::uint64_t>(words[index]);
    };
    ports.push_back({number(0),
                     std::string{words[1]},
                     leading_number(words[2]),
                     number(3) != 0,
                     number(4),
                     number(5),
                     {words.begin() + 6, words.end()}});
  }
  return ports;
}

}  // namespace

std::vector<PortState> read_infiniband_ports(const std::string& folder) {
  std::vector<PortState> ports;
  std::error_code ignored;
  for (const auto& device : std::filesystem::directory_iterator{folder, ignored}) {
    for (const int number : numbered_entries(device.path() / "ports")) {
      const std::string port = fmt::format("{}/ports/{}", device.path().string(), number);
      const std::string state = read_or_empty(port + "/state");
      if (state.empty()) continue;
      ports.push_back(
          {.name = device.path().filename(),
           .number = number,
           .is_up = state.find("ACTIVE") != std::string::npos,
           .downs = sum_of_files(port + "/counters", {"link_downed"}),
           .errors = sum_of_files(port + "/counters",
                                  {"symbol_error", "port_rcv_errors", "link_error_recovery"})});
    }
  }
  return ports;
}

void PortHistory::add_look(std::span<const PortState> ports, Seconds now) {
  for (const PortState& state : ports) {
    const std::tuple key{state.space, state.name, state.number};
    if (state.space != 0 && state.addresses.empty() && !ports_.contains(key)) continue;
    Port& port = ports_.try_emplace(key, Port{state, state}).first->second;
    if (state.downs > port.latest.downs) port.went_down_at = now;
    if (state.errors > port.latest.errors) port.erred_at = now;
    port.was_up |= state.is_up;
    // An interface that goes down loses its IPv6 addresses.
    std::vector<std::string> addresses = state.is_up ? state.addresses : port.latest.addresses;
    port.latest = state;
    port.latest.addresses = std::move(addresses);
  }
}

void PortHistory::add_user(std::uint64_t space, const std::string& address, int pid) {
  for (auto& [key, port] : ports_) {
    if (port.latest.space == space && std::ranges::count(port.latest.addresses, address) > 0)
      port.users.insert(pid);
  }
}

void PortHistory::forget_all_but(const std::set<int>& pids) {
  for (auto& [key, port] : ports_)
    std::erase_if(port.users, [&](int pid) { return !pids.contains(pid); });
}

std::vector<Reading> PortHistory::readings() const {
  std::vector<Reading> found;
  for (const auto& entry : ports_) {
    const Port& port = entry.second;
    // Nothing in /proc shows who uses an InfiniBand port, so any that worked may be the job's.
    const bool is_in_use = port.latest.space == 0 ? port.was_up : !port.users.empty();
    const auto add = [&](Sign sign, std::uint64_t count, Seconds time) {
      found.push_back({sign,
                       port.latest.name,
                       static_cast<double>(count),
                       "",
                       {port.users.begin(), port.users.end()},
                       is_in_use ? Timing::during_job : Timing::unknown,
                       time});
    };
    if (!port.latest.is_up) {
      add(Sign::port_down, 0, 0);
    } else if (port.latest.downs > port.first.downs) {
      add(Sign::port_flapped, port.latest.downs - port.first.downs, port.went_down_at);
    }
    if (port.latest.errors > port.first.errors)
      add(Sign::port_errors, port.latest.errors - port.first.errors, port.erred_at);
  }
  return found;
}

void PortMonitor::look(std::span<const Process> processes) {
  const int own_pid = getpid();
  const std::uint64_t own_space = namespace_of(own_pid, "net");
  std::map<int, std::uint64_t> spaces;
  std::map<std::uint64_t, int> other_spaces;
  std::set<int> pids;
  for (const Process& process : processes) {
    pids.insert(process.pid);
    const std::uint64_t space =
        process.sockets.empty() ? 0 : spaces[process.pid] = namespace_of(process.pid, "net");
    if (space != 0 && space != own_space && other_spaces.size() < max_network_namespaces)
      other_spaces.emplace(space, process.pid);
  }
  try {
    const auto text =
        io_.call(patience_with_ports, [&] { return describe_ports(other_spaces, own_pid); });
    history_.add_look(parse_ports(text.value_or("")), monotonic_now());
  } catch (const Error&) {
    // The I/O process was killed, as when a scheduler ends the job.
  }
  history_.forget_all_but(pids);
  for (const Process& process : processes) {
    std::set<std::string> addresses;
    for (const Socket& socket : process.sockets) {
      // What a host sends to its own address passes through no port.
      if (!socket.listening && (socket.local_address != socket.peer_address ||
                                is_loopback_address(socket.local_address)))
        addresses.insert(socket.local_address);
    }
    for (const std::string& address : addresses)
      history_.add_user(spaces[process.pid], address, process.pid);
  }
}

}  // namespace ddpdiag
