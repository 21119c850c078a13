// DDP instances, known by their c10d::Reducer: which step each is in, and what it left undone.
#pragma once

#include <span>

#include "inject/record/calls.h"
#include "inject/record/groups.h"

namespace ddpdiag::inject {

struct ModelState {
  void* reducer;  // Null for a free slot.
  ring::Site forward_site;
  bool expects_backward;
  bool reducing;
  CallNumber first_gradient_call;
};

struct ModelTables {
  ModelState states[ring::model_capacity];  // In step with File::models.
  std::uint32_t used;
  std::uint32_t running_backwards;
  CallNumber last_gradient_call;
  bool has_reduced;  // Since the last backward() ended.
  bool has_optimizer;
  bool has_gradients;  // A backward() has ended since an optimizer's last step.
};

// Buckets are laid out in the constructor, and again after the first step.
void note_buckets(Recorder& recorder, void* reducer, std::size_t count) noexcept;
void note_model_destroyed(Recorder& recorder, const void* reducer) noexcept;

// Only a forward whose backward will synchronise gets here.
void note_forward_begins(Recorder& recorder, const void* reducer) noexcept;
void note_forward_ends(Recorder& recorder, const void* reducer) noexcept;

void note_gradient_ready(Recorder& recorder, const void* reducer) noexcept;

// Around the reduction of one bucket.
void note_bucket_begins(Recorder& recorder, const void* reducer) noexcept;
void note_bucket_ends(Recorder& recorder, const void* reducer) noexcept;

// Every bucket is under way. Returns the wait for them.
ring::Wait note_buckets_complete(Recorder& recorder, const void* reducer) noexcept;

// Writes the names of the parameters that have no gradient yet, one a line.
using ListUnusedParameters = void (*)(void* reducer, std::span<char> names);

// After the outermost backward(): finds the models that it left half reduced.
void note_backward_returned(Recorder& recorder, ring::Site site,
                            ListUnusedParameters list_unused) noexcept;

}  // namespace ddpdiag::inject
