// Who joined each group that has no list of members: a default group, one that was opened on a
// store of its own, or a communicator of NCCL's. Such a group is known by where its members met,
// and its members are the processes that were seen there.
#pragma once

#include "analyzers/job/store_servers.h"

namespace ddpdiag {

// The ends of one such group.
using Circle = std::vector<GroupEndpoint>;

// With `by_world`, ends that do not show where they met are matched only within a Member::world_id.
std::vector<Circle> find_circles(std::span<const Member* const> members,
                                 const StoreServers& servers, bool by_world);

}  // namespace ddpdiag
