// This host's network interfaces and InfiniBand ports: which are down, flapped or count errors.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/system/io_process.h"

namespace ddpdiag {

struct PortState {
  std::uint64_t space = 0;  // Its network namespace. 0 for InfiniBand.
  std::string name;
  int number = 0;  // Among its InfiniBand device's ports.
  bool is_up = false;
  std::uint64_t downs = 0;
  std::uint64_t errors = 0;
  std::vector<std::string> addresses;
};

// `folder` is /sys/class/infiniband.
std::vector<PortState> read_infiniband_ports(const std::string& folder);

// What changed since each port was first seen: its counters are older than the job.
class PortHistory {
 public:
  void add_look(std::span<const PortState> ports, Seconds now);
  // The process has a connection from this address.
  void add_user(std::uint64_t space, const std::string& address, int pid);
  void forget_all_but(const std::set<int>& pids);
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  struct Port {
    PortState first;
    PortState latest;
    bool was_up = false;
    Seconds went_down_at = 0;
    Seconds erred_at = 0;
    std::set<int> users;
  };
  std::map<std::tuple<std::uint64_t, std::string, int>, Port> ports_;
};

class PortMonitor {
 public:
  // Of ddpdiag's network namespace, and of these processes' where it may enter them.
  void look(std::span<const Process> processes);
  [[nodiscard]] std::vector<Reading> readings() const { return history_.readings(); }

 private:
  IoProcess io_;  // A dead card's driver can hold these reads for a minute.
  PortHistory history_;
};

}  // namespace ddpdiag
