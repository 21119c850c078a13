// CUDA graphs. A captured call does not run, and a launch calls no NCCL function, so captured calls
// are kept here and recorded at each launch.
#pragma once

#include "inject/record/groups.h"
#include "inject/record/streams.h"

namespace ddpdiag::inject {

struct CapturedCall {
  std::uint32_t capture;
  GroupRef group;
  NewCall call;
};

// Its calls lie among those numbered `first` to `end`.
struct Capture {
  std::uint32_t id;
  std::uint64_t first;
  std::uint64_t end;
};

struct GraphTables {
  static constexpr std::size_t capacity = 1 << 14;

  CapturedCall calls[capacity];
  std::uint64_t call_count;
  std::uint32_t capture_count;
  HandleMap<Capture, 64> open;
  HandleMap<Capture, 2048> by_handle;  // Graphs and their executable forms.
};

void note_capture_begins(Recorder& recorder, StreamKey stream) noexcept;
void note_capture_ends(Recorder& recorder, StreamKey stream, const void* graph) noexcept;
bool is_capturing(Recorder& recorder, std::uint32_t capture) noexcept;

// Copies a pending call into the capture. The caller then withdraws it from the ring.
void capture_call(Recorder& recorder, std::uint32_t capture, CallNumber number) noexcept;

// `copy` is a clone or an executable form of `graph`.
void note_graph_copied(Recorder& recorder, const void* graph, const void* copy) noexcept;
void note_graph_destroyed(Recorder& recorder, const void* handle) noexcept;
void note_graph_launched(Recorder& recorder, const void* executable, StreamKey stream) noexcept;

}  // namespace ddpdiag::inject
