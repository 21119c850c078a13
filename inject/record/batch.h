// The calls of a thread that NCCL has yet to launch. Work starts at the outermost ncclGroupEnd, and
// c10d may hold calls back until endCoalescing, so a call learns its stream and ticket late.
#pragma once

#include "inject/record/streams.h"

namespace ddpdiag::inject::batch {

// Calls are held while any ncclGroupStart, c10d call or c10d coalescing block is open.
enum class Holder : std::uint8_t { nccl_group, c10d };

void open(Holder holder) noexcept;
void close(Holder holder) noexcept;
bool in_nccl_group() noexcept;
bool is_open() noexcept;

void add(CallNumber call) noexcept;

// NCCL was given work on this stream for the calls added since it was last given any.
void assign_stream(StreamKey stream, int device) noexcept;

// NCCL has accepted or refused what it was given. Within a group this waits for the group's end.
void launch(Recorder& recorder, bool accepted) noexcept;

// NCCL has dropped what it was given.
void withdraw(Recorder& recorder) noexcept;

// The earliest call that is held, or 0.
CallNumber first_call() noexcept;

// In a forked child.
void forget() noexcept;

}  // namespace ddpdiag::inject::batch
