// The numbers by which a report calls the ranks of a job that has several worlds.
//
// A process may be rank 2 of its launcher, and rank 0 of the world that it makes with rank 3. The
// launcher's numbers count if they tell all processes apart, or else those of the first world, if
// all were in it. Failing that, one world keeps its numbers and the others are numbered on from it.
#pragma once

#include "analyzers/job/circles.h"
#include "analyzers/job/worlds.h"

namespace ddpdiag {

// Sets Member::rank, and returns how many ranks the job has. `shared` are the groups that have
// members in several of the worlds.
int number_ranks(std::span<World* const> worlds, std::span<const Circle* const> shared);

}  // namespace ddpdiag
