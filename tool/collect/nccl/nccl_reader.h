// Reads the state of NCCL from a process's memory, without stopping it or asking NCCL
// anything.
#pragma once

#include <map>
#include <set>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/nccl/nccl_layout.h"
#include "tool/collect/nccl/opaque_communicators.h"
#include "tool/collect/nccl/unrecorded_work.h"

namespace ddpdiag {

// What lasts of one process from look to look.
struct NcclHistory {
  struct ProbeResult {
    NcclEnd end;
    Seconds since = 0;
  };
  std::vector<Mapping> binaries;  // Those that may hold NCCL.
  std::optional<Seconds> listed_at;
  std::map<Address, ProbeResult> ends;
  std::set<Address> on_stacks;
  std::optional<Seconds> searched_at;
  std::optional<Seconds> first_seen;
  std::optional<Seconds> first_look;  // The first at which it was read.
  std::optional<Seconds> read_at;
  std::optional<Seconds> changed_at;
  OpaqueCommunicators opaque;
  UnrecordedWork unrecorded;
  // With an obstacle: the function of NCCL that native stacks have shown ever since that time.
  std::string function;
  Seconds function_since = 0;
};

// Reads each library's debug information once, and only when a process has a communicator of it.
class NcclReader {
 public:
  // Fills Process::nccl. NCCL's progress also counts in `idle`, unless the shim recorded it. A
  // close look follows native stacks, and reads what is too slow for every look.
  void read(Process& process, Target& target, NcclHistory& history, bool is_close_look);

 private:
  class Look;

  void add_version(Process& process, Target& target);

  SymbolFinder finder_;
  std::map<std::string, std::string> versions_;               // By the file's identity.
  std::map<std::string, std::optional<NcclLayout>> layouts_;  // By the file's identity.
};

}  // namespace ddpdiag
