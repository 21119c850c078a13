#include "tool/collect/python/process_groups.h"

#include <algorithm>
#include <climits>

#include "tool/collect/proc/proc_file.h"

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

}  // namespace

ProcessGroups read_process_groups(const PythonHeap& heap, Address module) {
  const std::vector<DictItem> globals = heap.module_globals(module);
  const auto table = [&](std::string_view name) {
    return heap.dict_items(heap.lookup(globals, name));
  };
  const std::vector<DictItem> ranks = table("_pg_group_ranks");
  const std::vector<DictItem> configurations = table("_pg_backend_config");
  ProcessGroups found;
  const std::int64_t count = heap.integer(heap.lookup(globals, "_group_count")).value_or(0);
  found.creation_count = static_cast<int>(std::clamp<std::int64_t>(count, 0, INT_MAX));
  for (const auto& [object, name] : table("_pg_names")) {
    const std::string configuration =
        heap.string(value_for(configurations, object), 256).value_or("");
    RecorderGroup group{.name = heap.string(name, 256).value_or(""),
                        .members = members_in(heap, value_for(ranks, object)),
                        .is_world = found.groups.empty(),
                        .backends = backends_in(configuration)};
    if (group.is_world) {
      const auto find = [&, world = object] {
        return find_own_rank(heap, world, group.members.size());
      };
      found.rank_address = attempt(find).value_or(0);
      if (found.rank_address != 0) found.rank = heap.load<Rank>(found.rank_address);
    }
    found.names[object] = group.name;
    found.groups.push_back(std::move(group));
  }
  return found;
}

}  // namespace ddpdiag
