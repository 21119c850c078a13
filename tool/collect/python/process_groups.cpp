#include "tool/collect/python/process_groups.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "analyzers/libraries/c10d_frames.h"
#include "tool/collect/memory/std_containers.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/python/store_chain.h"

namespace ddpdiag {
namespace {

// From a dict of global ranks to group ranks.
std::vector<Rank> members_in(const PythonHeap& heap, Address ranks) {
  const std::vector<DictItem> items = heap.dict_items(ranks);
  std::vector<Rank> members(items.size(), -1);
  for (const DictItem& item : items) {
    const std::int64_t rank = heap.integer(item.key).value_or(-1);
    const std::int64_t group_rank = heap.integer(item.value).value_or(-1);
    require(rank >= 0 && rank <= INT_MAX && group_rank >= 0 && group_rank < std::ssize(members));
    members[group_rank] = static_cast<Rank>(rank);
  }
  return members;
}

// From "cpu:gloo,cuda:nccl".
std::vector<std::string> backends_in(std::string_view configuration) {
  std::vector<std::string> backends;
  for (const std::string_view pair : tokens(configuration, ",")) {
    const std::string backend{pair.substr(pair.find(':') + 1)};
    if (std::find(backends.begin(), backends.end(), backend) == backends.end()) {
      backends.push_back(backend);
    }
  }
  return backends;
}

// Only the C++ object behind a group knows our place in it. Its rank and size are neighbours, after
// a header that differs between versions; the size, which we know, shows where.
Address find_own_rank(const PythonHeap& heap, Address group, std::size_t size) {
  const Address object = heap.field(group, 0);
  for (const Address rank : {object + 24, object + 32}) {
    if (heap.load<std::uint32_t>(rank + 4) == size && heap.load<std::uint32_t>(rank) < size) {
      return rank;
    }
  }
  return 0;
}

// The backend's type lies between the size and this.
std::string description_after(const PythonHeap& heap, Address rank) {
  return rank != 0 ? read_std_string(heap.memory(), rank + 16) : "";
}

// From a pair of a backend's name and a store.
std::optional<Venue> venue_in(const PythonHeap& heap, Address pair) {
  const std::optional<cpython::Array> items = heap.items(pair);
  require(items && items->length == 2);
  return read_venue(heap.memory(), heap.field(heap.item(*items, 1), 0));
}

}  // namespace

ProcessGroups read_process_groups(const PythonHeap& heap, Address module) {
  const std::vector<DictItem> globals = heap.module_globals(module);
  const auto table = [&](std::string_view name) {
    return heap.dict_items(heap.lookup(globals, name));
  };
  const std::vector<DictItem> ranks = table("_pg_group_ranks");
  const std::vector<DictItem> configurations = table("_pg_backend_config");
  const std::vector<DictItem> stores = table("_pg_map");
  ProcessGroups found;
  bool has_world = false;
  const std::int64_t count = heap.integer(heap.lookup(globals, "_group_count")).value_or(0);
  found.creation_count = static_cast<int>(std::clamp<std::int64_t>(count, 0, INT_MAX));
  for (const auto& [object, name] : table("_pg_names")) {
    const std::string configuration =
        heap.string(value_for(configurations, object), 256).value_or("");
    RecorderGroup group{.name = heap.string(name, 256).value_or(""),
                        .members = members_in(heap, value_for(ranks, object)),
                        .backends = backends_in(configuration)};
    group.is_listed = is_named_by_pytorch(group.name);
    group.is_world = group.is_listed && !std::exchange(has_world, true);
    const auto find = [&, own = object] { return find_own_rank(heap, own, group.members.size()); };
    const Address rank = attempt(find).value_or(0);
    group.description = attempt([&] { return description_after(heap, rank); }).value_or("");
    if (group.is_world || !group.is_listed) {
      if (rank != 0) group.own_rank = heap.load<Rank>(rank);
      const Address pair = value_for(stores, object);
      group.venue = attempt([&] { return venue_in(heap, pair); }).value_or(std::nullopt);
      if (group.is_world) found.rank_address = rank;
      if (group.is_world) found.rank = group.own_rank;
    }
    found.names[object] = group.name;
    found.groups.insert(group.is_world ? found.groups.begin() : found.groups.end(),
                        std::move(group));
  }
  return found;
}

}  // namespace ddpdiag
