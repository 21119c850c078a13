// A command line, cut down to what a report needs of it.
#pragma once

#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/bundle/known_secrets.h"

namespace ddpdiag {

// What stays: programs, scripts, paths and hosts, the names of options, short numbers, and the
// values of torchrun's own options. `secrets` learns the rest, which an error may repeat.
void mask_arguments(std::vector<std::string>& command, KnownSecrets& secrets);

// The same for each process of one host. Hidden values that differ between them get numbers, which
// show that and nothing else.
void mask_arguments(std::vector<Process>& processes, KnownSecrets& secrets);

}  // namespace ddpdiag
