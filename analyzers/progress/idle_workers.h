// Ranks that may be a server's workers, waiting for their next request.
#pragma once

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// It waits to be sent something by ranks that may themselves only wait for a request.
bool waits_for_request(const Job& job, const WaitGraph& graph, const WaitEdge& edge);

// The living ranks of a job in which no rank waits for another.
struct IdleWorkers {
  RankSet at_one_place;        // Most ranks, if they wait where a worker might.
  RankSet elsewhere;           // The rest.
  bool may_be_server = false;  // None is elsewhere, but for a first rank that takes the requests.
};
IdleWorkers sort_idle_workers(const Job& job);

}  // namespace ddpdiag
