// Ring files on disk: making this process's, and noting in another's how it ended.
#pragma once

#include <sys/types.h>

#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

// Names the folder for this process and its forks. It must be the user's own and private.
void set_ring_folder(const char* path) noexcept;

// Makes and maps the ring, with all its space reserved, or returns null. The caller fills the rest
// of the header and then writes the magic number. No descriptor stays open.
ring::File* create_ring_file() noexcept;

// Fills one event in the ring of `pid`, if it has a ring and the event is not yet there.
// Safe in a signal handler, and makes no file.
void note_in_ring_of(pid_t pid, ring::LifeEvent ring::Header::*event, int value) noexcept;

}  // namespace ddpdiag::inject
