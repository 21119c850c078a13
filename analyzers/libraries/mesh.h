// A rank's place among the job's parallel dimensions, from the descriptions that DeviceMesh and
// Megatron give their groups.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

struct Coordinate {
  std::string_view dimension;  // "pp", "dp_shard". It may point into the trace.
  int index = 0;               // The rank's number in its group of that dimension.

  bool operator==(const Coordinate&) const = default;
};

using Coordinates = std::vector<Coordinate>;

// The outermost first. A dimension of size 1 is left out, and so is one that is
// made of earlier ones, such as a flattened "dp_cp".
Coordinates coordinates_of(const Trace& trace);

// "pp=1 dp=0 tp=1".
std::string coordinates_text(const Coordinates& coordinates);

// For all the ranks that have this coordinate: "stage 1", "replica 3", "tp=1".
std::string name_of(const Coordinate& coordinate);

bool is_pipeline(const Coordinate& coordinate);

}  // namespace ddpdiag
