// One instance of PyTorch's Flight Recorder, read out of a process's memory.
#pragma once

#include <vector>

#include "tool/collect/memory/target_memory.h"
#include "tool/flight_recorder/recorder_trace.h"

namespace ddpdiag {

struct RecordedFrame {
  Address code = 0;
  std::int32_t instruction = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 of a defaulted comparison.
  auto operator<=>(const RecordedFrame&) const = default;
};

struct BufferEntry {
  RecorderEntry entry;  // Without site and thread, and with its time on the Unix clock.
  std::vector<RecordedFrame> frames;
  Address pthread = 0;
  Seconds last_change = 0;  // When it was made, or seen to complete.
};

struct RecorderBuffer {
  bool enabled = false;
  std::vector<BufferEntry> entries;   // Oldest first: the latest 20,000 at most.
  std::vector<RecorderGroup> groups;  // With destroyed ones.
};

// Nothing if the memory does not fit the layout. Entries that a running process overwrites
// meanwhile are left out.
std::optional<RecorderBuffer> read_recorder_buffer(const TargetMemory& memory, Address recorder);

}  // namespace ddpdiag
