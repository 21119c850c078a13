// The sentences and the advice for readings of the machine.
#pragma once

#include <string>

#include "analyzers/machine/clues.h"

namespace ddpdiag {

// "rank 5's GPU (0000:3b:00 on node1) is held at 60% of its clock by heat."
std::string sentence_of(const Clue& clue);

// The line that it was read from, and what it leaves open. Empty if there is neither.
std::string source_of(const Clue& clue);

std::string fix_of(const Clue& clue);

// Another host would wait for the same server.
bool is_of_file_server(const Reading& reading);

}  // namespace ddpdiag
