// What every report format is made from.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

struct Details;

struct Report {
  std::span<const Snapshot> snapshots;
  const Diagnosis& diagnosis;
  const Details* details = nullptr;  // Of the ranks that the user asked for.
};

}  // namespace ddpdiag
