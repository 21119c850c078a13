// How long ranks have made no progress. Progress is a call that starts or finishes, or saving a
// file, and belongs to the thread that made it: a heartbeat does not speak for the training beside
// it. CPU time is no progress, and time in which ddpdiag itself did not run is not counted.
#pragma once

#include <unordered_map>

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// Since the last progress of the rank's own work. Unknown for what was imported.
std::optional<Seconds> idle_time(const Member& member);

// For each rank that waits: how long neither it, nor any rank that it waits for through any chain,
// has made progress. So a rank may wait for as long as the others work.
std::unordered_map<Rank, Seconds> wait_times(const Job& job,
                                             std::span<const WaitEdge* const> edges);

// The other ranks that wait for any of these, through any chain.
RankSet waiters_for(const WaitGraph& graph, const RankSet& awaited);

// How long a rank that nobody waits for has neither made a call nor been seen to get on with other
// work, and for how long it has been watched for that.
struct IdleSpan {
  Seconds length = 0;
  std::optional<Seconds> watched;
};
std::optional<IdleSpan> idle_span_of(const Member& member);

// Within the time that makes a stall, it was seen to get on with work that makes no call.
bool is_getting_on(const Member& member);

}  // namespace ddpdiag
