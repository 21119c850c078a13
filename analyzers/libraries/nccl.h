// What NCCL does that a model of calls that meet would not expect.
#pragma once

#include "analyzers/model/trace.h"

namespace ddpdiag {

// The rank only gives data, which NCCL may buffer: the call can then finish before its peers come.
bool may_finish_alone(const Communicator& communicator, const Call& call);

// The host waits inside it until its peers have made theirs, since they have yet to connect.
bool connects_first(const Call& call);

// The error says only that a peer or the link to it failed.
bool is_peers_error(const Incident& error);

// They use different communicators, and so never meet.
bool routes_differ(const Call& one, const Call& other);

}  // namespace ddpdiag
