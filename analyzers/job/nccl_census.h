// Who holds each NCCL communicator that no c10d group accounts for, on all hosts. Such a
// communicator knows only its hash, its size and its own ranks, so its members are whoever holds
// it.
#pragma once

#include <map>

#include "analyzers/job/job.h"

namespace ddpdiag {

// The shim recorded it, and c10d did not make it.
bool is_bare_nccl(const Trace& trace, const Communicator& end);

// One end of it, from the shim or else from NCCL's memory.
struct HeldEnd {
  std::string_view name;
  int group_rank = -1;
  int size = 0;
  bool is_ready = false;
  std::uint64_t collective_count = 0;
};

class NcclCensus {
 public:
  explicit NcclCensus(std::span<const Snapshot> snapshots);

  [[nodiscard]] std::span<const NcclHolder> holders(std::string_view name) const;
  // How many collectives of each kind all of its holders have launched.
  [[nodiscard]] std::span<const std::uint64_t> common_counts(std::string_view name) const;
  // The process's ends of its widest communicator: one for each GPU that it drives. Of equal ones,
  // all processes choose the same.
  [[nodiscard]] std::vector<HeldEnd> widest_ends(const Process& process) const;

 private:
  struct Entry {
    std::size_t order = 0;
    std::vector<NcclHolder> holders;
    std::vector<const NcclEnd*> ends;  // Those in memory.
    std::vector<std::uint64_t> common_counts;
  };
  std::map<std::string_view, Entry> entries_;
};

// What NCCL's memory shows of this rank, and not of others that its process runs.
std::vector<const NcclEnd*> nccl_ends_of(const Member& member);

// By nccl_counted_kinds. After those comes the count of a release that tells no kinds apart.
std::uint64_t count_at(const NcclEnd& end, std::size_t index);
OpKind kind_counted_at(std::size_t index);

// All the collectives that it has launched.
std::uint64_t launched_count(const NcclEnd& end);

}  // namespace ddpdiag
