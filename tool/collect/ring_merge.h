// Joins what a process recorded about itself with what /proc shows of it.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "tool/collect/ring/ring_reader.h"

namespace ddpdiag {

// Our ids of the processes and threads of other PID namespaces, by namespace and their own id.
using OuterIds = std::map<std::pair<std::uint64_t, int>, int>;

// Rewrites every pid and tid that is known in `ids`.
void translate_ids(RecordedProcess& recorded, const OuterIds& ids);

// Keeps one ring for each process: that of the last program it ran. Of a program that was replaced
// before it communicated, only the parentage is kept.
void drop_replaced(std::vector<RecordedProcess>& rings);

// `seen` is from /proc: the present state or, for a process that is gone, the last one.
void merge_ring(Process& seen, Process recorded);

}  // namespace ddpdiag
