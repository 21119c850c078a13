// Call sites. Each distinct stack is written to the ring once, and found again by its hash.
#pragma once

#include "inject/record/handle_map.h"
#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

struct Recorder;

struct SiteTables {
  HandleMap<ring::Site, ring::frame_capacity / 2> stacks;
  HandleMap<ring::Site, 2 * ring::frame_capacity> frames;
  HandleMap<std::uint32_t, ring::frame_capacity / 2> texts;
  ring::Site backward;  // Of the backward() that autograd's threads are working for.
};

// The calling thread's Python stack. On an autograd thread it continues into the backward() that
// started it. Without Python it is `return_address`, if one is given.
ring::Site current_site(Recorder& recorder, const void* return_address = nullptr) noexcept;

}  // namespace ddpdiag::inject
