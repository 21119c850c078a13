// Removes secrets from what is kept or published. It keeps only the arguments and the source text
// that a report needs, and in messages masks values seen elsewhere, values after telling names, and
// random words. docs/formats.md says what that can miss.
#pragma once

#include <span>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// Doing it twice changes nothing more.
void redact(std::span<Snapshot> snapshots);

}  // namespace ddpdiag
