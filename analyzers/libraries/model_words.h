// Names the part of a model that a thread is in, and the library's work that a call belongs to.
#pragma once

#include <string>
#include <string_view>

#include "analyzers/model/model_place.h"
#include "analyzers/model/stack.h"

namespace ddpdiag {

// "FSDP's unshard", "SyncBatchNorm". Empty for a call that the user's line plainly makes.
std::string_view library_call_of(const Stack& site);

// "layers.5.attention". A name that ends in a number gets its class: "features.3 (Conv2d)".
std::string module_text(const ModelPlace& place);

// "layers.5.attention, microbatch 2".
std::string model_place_text(const ModelPlace& place);

}  // namespace ddpdiag
