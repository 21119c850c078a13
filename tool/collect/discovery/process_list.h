// The few facts about every process of this host by which jobs are found. No memory is read.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tool/collect/masters.h"
#include "tool/collect/proc/invocation.h"
#include "tool/collect/proc/tcp_table.h"

namespace ddpdiag {

struct ListedProcess {
  int parent_pid = 0;
  bool forked = false;
  bool hidden = false;  // Its environment and libraries may not be read.
  bool is_python = false;
  bool trains = false;  // It has loaded PyTorch or NCCL, or is a Python that was given a rank.
  bool uses_ray = false;
  bool uses_zmq = false;
  std::vector<std::string> command;
  Environment environment;

  // Only for those that train or use Ray.
  std::uint64_t network = 0;
  std::vector<Socket> sockets;
  std::set<Master> masters;
};

// By pid, without this process.
using ProcessList = std::map<int, ListedProcess>;

ProcessList list_processes(TcpTables& tcp_tables);

// What a launcher told a process about its place in a job of several ranks.
struct Placement {
  std::string scheme;  // The variable that holds the rank; empty if there is none.
  std::string rank;
  std::string world_size;
  std::string job;  // The launcher's id of the job, where it gives one that is unique.

  bool operator==(const Placement&) const = default;
};

Placement placement_in(const Environment& environment);

}  // namespace ddpdiag
