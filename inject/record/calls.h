// The ring of calls, and the counts and hashes that outlive it.
#pragma once

#include "inject/record/handle_map.h"
#include "inject/record/threads.h"
#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

// From 1. 0 is no call, and every function here accepts it.
using CallNumber = std::uint64_t;

struct CallTables {
  HandleMap<CallNumber, 4096> by_work;  // c10d's Work objects.
};

struct NewCall {
  ring::Operation op;
  int tag = 0;
  ring::Site site = 0;
  ModelTag model;
  bool awaits_peer = false;  // A transfer whose peer is told later, to assign_peer.
  std::uint32_t shape = 0;   // Packed.
};

// The program has pushed the ring out of the cache since the last call. This fetches what
// begin_call will need, while the caller finds the site.
void expect_call(Recorder& recorder, const ring::Group& group) noexcept;

// Records a call as pending. It is made before the call is forwarded, which may never return.
CallNumber begin_call(Recorder& recorder, ring::Group& group, const NewCall& call) noexcept;

void end_call(Recorder& recorder, CallNumber number, ring::State state) noexcept;

void assign_peer(Recorder& recorder, CallNumber number, int peer) noexcept;

// Takes back a call that no other rank can have seen, so that sequences stay aligned.
void withdraw_call(Recorder& recorder, CallNumber number) noexcept;

// The call's slot, if it is pending and the ring has not overwritten it.
ring::Call* pending_call(Recorder& recorder, CallNumber number) noexcept;

// Which communicator the thread's c10d transfer uses, if its backend chooses: ring::CallFlags.
void note_route(Recorder& recorder, unsigned flags) noexcept;

void bind_work(Recorder& recorder, const void* work, CallNumber number) noexcept;
CallNumber call_of_work(Recorder& recorder, const void* work) noexcept;

}  // namespace ddpdiag::inject
