#include "analyzers/job/nccl_census.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace ddpdiag {
namespace {

// A bundle may hold anything.
bool is_possible(int group_rank, int size) {
  constexpr int max_size = 1 << 20;
  return group_rank >= 0 && group_rank < size && size <= max_size;
}

std::vector<const NcclEnd*> ends_in_memory(const Process& process) {
  std::vector<const NcclEnd*> ends;
  if (!process.nccl) return ends;
  for (const NcclEnd& end : process.nccl->ends) {
    if (is_possible(end.group_rank, end.size) && end.counts.size() >= nccl_counted_kinds.size())
      ends.push_back(&end);
  }
  return ends;
}

std::vector<HeldEnd> held_ends(const Process& process) {
  std::vector<HeldEnd> ends;
  for (const Communicator& end : process.trace.communicators) {
    if (is_bare_nccl(process.trace, end) && !end.is_world &&
        is_possible(end.group_rank, end.size)) {
      ends.push_back({end.name, end.group_rank, end.size, end.state != CommunicatorState::creating,
                      end.collective_count});
    }
  }
  const auto recorded = std::ssize(ends);
  for (const NcclEnd* end : ends_in_memory(process)) {
    const auto is_it = [&](const HeldEnd& other) { return other.name == end->name; };
    if (std::any_of(ends.begin(), ends.begin() + recorded, is_it)) continue;
    ends.push_back({end->name, end->group_rank, end->size,
                    end->state != CommunicatorState::creating, launched_count(*end)});
  }
  return ends;
}

std::vector<std::uint64_t> counts_of_all(std::span<const NcclEnd* const> ends) {
  // Beside a graph, the count without kinds goes on only on the ranks that use the network. No rank
  // is then known to be ahead.
  const bool are_comparable = std::ranges::none_of(ends, [](const NcclEnd* end) {
    return end->has_graphs && end->counts.size() > nccl_counted_kinds.size();
  });
  std::vector<std::uint64_t> common;
  for (std::size_t index = 0; index <= nccl_counted_kinds.size() && !ends.empty(); ++index) {
    const auto count = [&](const NcclEnd* end) { return count_at(*end, index); };
    const auto [least, most] = std::ranges::minmax(ends, {}, count);
    common.push_back(count(are_comparable ? least : most));
  }
  return common;
}

}  // namespace

// The shim names it by a hash of NCCL's id. Rings without venues have only that to show it.
bool is_bare_nccl(const Trace& trace, const Communicator& end) {
  constexpr std::size_t shortest_hash = 12;
  return trace.source == TraceSource::shim && end.backend == "nccl" && end.members.empty() &&
         !end.venue && end.description.empty() && end.name.size() >= shortest_hash;
}

NcclCensus::NcclCensus(std::span<const Snapshot> snapshots) {
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      for (const HeldEnd& end : held_ends(process)) {
        Entry& entry = entries_.try_emplace(end.name, Entry{entries_.size()}).first->second;
        entry.holders.push_back({&snapshot, &process, end.group_rank, end.collective_count});
      }
      for (const NcclEnd* end : ends_in_memory(process)) {
        entries_.at(end->name).ends.push_back(end);
      }
    }
  }
  for (auto& [name, entry] : entries_) entry.common_counts = counts_of_all(entry.ends);
}

std::span<const NcclHolder> NcclCensus::holders(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? std::span<const NcclHolder>{} : found->second.holders;
}

std::span<const std::uint64_t> NcclCensus::common_counts(std::string_view name) const {
  return entries_.at(name).common_counts;
}

std::vector<HeldEnd> NcclCensus::widest_ends(const Process& process) const {
  std::vector<HeldEnd> ends = held_ends(process);
  if (ends.empty()) return ends;
  const std::string_view widest = std::ranges::max(ends, {}, [&](const HeldEnd& end) {
                                    const Entry& entry = entries_.at(end.name);
                                    return std::tuple{end.size, entry.holders.size(), ~entry.order};
                                  }).name;
  std::erase_if(ends, [&](const HeldEnd& end) { return end.name != widest; });
  return ends;
}

std::vector<const NcclEnd*> nccl_ends_of(const Member& member) {
  std::vector<const NcclEnd*> ends = ends_in_memory(*member.process);
  const auto own = std::ranges::find_if(ends, [&](const NcclEnd* end) {
    const auto is_twin = [&](const NcclEnd* other) {
      return other != end && other->name == end->name;
    };
    return end->size == member.world_size && end->group_rank == member.own_rank &&
           std::ranges::any_of(ends, is_twin);
  });
  if (own != ends.end())
    std::erase_if(ends,
                  [device = (*own)->device](const NcclEnd* end) { return end->device != device; });
  return ends;
}

std::uint64_t count_at(const NcclEnd& end, std::size_t index) {
  return index < end.counts.size() ? end.counts[index] : 0;
}

OpKind kind_counted_at(std::size_t index) {
  return index < nccl_counted_kinds.size() ? nccl_counted_kinds[index] : OpKind::unknown;
}

std::uint64_t launched_count(const NcclEnd& end) {
  return std::accumulate(end.counts.begin(), end.counts.end(), std::uint64_t{0});
}

}  // namespace ddpdiag
