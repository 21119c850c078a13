// Where a call came from: which of the user's lines to show, and in what module and library.
#pragma once

#include <string>

#include "analyzers/job/job.h"

namespace ddpdiag {

// The site from the line on that tells it from the rank's other calls, and from the other side's.
//
//   def total(x): dist.all_reduce(x)   # Every call is made here,
//   total(loss)                        # so this is the line to show.
Stack past_helpers(const Stack& site, const Trace& trace, const Stack& other = {});

// Differs between sites that one row cannot stand for.
std::string origin_key(const Stack& site);

// For Row::within. `member` stands for the ranks, and `call` is its own, or null. Only a live stack
// shows a module, so there is none for a call that its thread has run past.
std::string origin_of_call(const Job& job, const Member& member, const RankSet& ranks,
                           const Call* call, const Stack& site);

// Whether that names a module.
bool is_in_a_module(const Job& job, const Member& member, const RankSet& ranks, const Call* call,
                    const Stack& site);

// " in layers.5.attention", or nothing.
std::string in_module(const Thread* thread);

// "microbatch 2", "microbatch 2 of virtual stage 5", or nothing.
std::string microbatch_of(const Member& member, const Thread* thread);

}  // namespace ddpdiag
