// How long the program stands still for its peers, in sums that outlive the ring of calls.
//
// Only the program's thread counts, and autograd's threads, which work while it sleeps. They take
// turns, so the sums need no atomic additions. The main thread takes over from an earlier caller.
#pragma once

#include "inject/record/calls.h"

namespace ddpdiag::inject {

// Whether the calling thread's time is the program's.
bool sets_pace(const Recorder& recorder) noexcept;

void note_call_begins(Recorder& recorder, std::uint64_t time) noexcept;
void note_backward_begins(Recorder& recorder) noexcept;
void note_backward_ends(Recorder& recorder) noexcept;
// Once an optimizer is seen, its steps are counted instead of backward passes. Optimizers that
// follow each other with no backward() between them make one step.
void note_optimizer_steps(Recorder& recorder) noexcept;

// A wait that was timed with the fine clock.
void note_waited(Recorder& recorder, const ring::Wait& wait, std::uint64_t until) noexcept;

// Short waits are timed with the rough clock, whose ticks fall into them as often as they last.
void note_waited_roughly(Recorder& recorder, std::uint64_t duration) noexcept;

// The call's timing, if the ring has not overwritten it.
ring::Timing* timing_of(Recorder& recorder, CallNumber number) noexcept;
void note_call_finished(Recorder& recorder, CallNumber number, std::uint64_t time) noexcept;
// 0 if it was not seen to finish.
std::uint64_t finish_time(Recorder& recorder, CallNumber number) noexcept;

}  // namespace ddpdiag::inject
