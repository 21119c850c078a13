#include "tool/collect/masters.h"

#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "tool/collect/proc/invocation.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/deadline.h"

namespace ddpdiag {
namespace {

constexpr Seconds name_server_patience = 0.5;
constexpr std::size_t max_questions = 16;

void add(std::set<Master>& masters, const std::string& host, int port) {
  if (!host.empty() && port > 0) masters.insert({host, port});
}

// Addresses, separated by blanks.
std::string ask_resolver(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* answers = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &answers) != 0) return {};
  std::string addresses;
  for (const addrinfo* answer = answers; answer != nullptr; answer = answer->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(answer->ai_addr, answer->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
    addresses.append(text.data()).push_back(' ');
  }
  freeaddrinfo(answers);
  return addresses;
}

}  // namespace

std::set<Master> masters_named_by(const Process& process) {
  std::set<Master> masters;
  if (const auto& store = process.trace.store) add(masters, store->host, store->port);
  for (const Thread& thread : process.threads) {
    for (const Frame& frame : thread.python) {
      for (const char* host : {"hostname", "host"}) {
        add(masters, variable(frame.locals, host), leading_number(variable(frame.locals, "port")));
      }
    }
  }
  if (masters.empty()) {
    add(masters, variable(process.environment, "MASTER_ADDR"),
        leading_number(variable(process.environment, "MASTER_PORT")));
  }
  return masters;
}

std::string this_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> addresses_in_hosts_file(std::string_view text, std::string_view name) {
  std::vector<std::string> addresses;
  for (const std::string_view line : tokens(text, "\n")) {
    const auto words = tokens(line.substr(0, line.find('#')));
    if (!words.empty() && std::find(words.begin() + 1, words.end(), name) != words.end()) {
      addresses.emplace_back(words[0]);
    }
  }
  return addresses;
}

const std::vector<std::string>& Resolver::addresses(const std::string& name, int pid) {
  const auto [entry, added] = known_.try_emplace(name);
  std::vector<std::string>& found = entry->second;
  if (!added) return found;
  found = addresses_in_hosts_file(read_or_empty(proc_path(pid, "root/etc/hosts")), name);
  if (found.empty() && known_.size() <= max_questions) {
    const std::string answer =
        within(name_server_patience, [name] { return ask_resolver(name); }).value_or("");
    for (const std::string_view address : tokens(answer)) found.emplace_back(address);
  }
  return found;
}

bool Resolver::is_local(const std::string& name, int pid, const TcpTable& sockets) {
  if (name == this_host_name()) return true;
  const auto& candidates = addresses(name, pid);
  return std::any_of(candidates.begin(), candidates.end(), [&](const std::string& address) {
    return is_loopback_address(address) || address == "0.0.0.0" ||
           std::any_of(sockets.begin(), sockets.end(),
                       [&](const auto& entry) { return entry.second.local_address == address; });
  });
}

}  // namespace ddpdiag
