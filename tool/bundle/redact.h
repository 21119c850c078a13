// Removes secrets from what is kept or published. It goes by names, by the shapes of well-known
// tokens, and by values seen elsewhere; docs/formats.md says what that can miss.
#pragma once

#include <span>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// Replaces secrets by "***" in command lines, stderr tails, exception and error texts, locals and
// source lines. The values of this process's own secret variables, which a job under `run`
// inherits, are removed wherever they appear. Doing it twice changes nothing more.
void redact(std::span<Snapshot> snapshots);

}  // namespace ddpdiag
