// The loops in which a worker waits for its next task, and who hands out the tasks.
#pragma once

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

enum class WorkerLoop : std::uint8_t { none, ray, multiprocessing, zmq };

WorkerLoop worker_loop_of(const Thread& thread);

// One of Ray's own processes or workers, which is no driver whatever code it runs.
bool is_rays_own(const Process& process);

// When their driver ends, Ray ends its actors: by a signal, or by having them exit with status 1.
bool may_be_dismissed_by_ray(const Process& process);

}  // namespace ddpdiag
