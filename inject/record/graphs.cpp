#include "inject/record/graphs.h"

#include "inject/record/recorder.h"

namespace ddpdiag::inject {
namespace {

void bind(Recorder& recorder, const void* handle, const Capture* capture) {
  recorder.graphs.by_handle.erase(key_of(handle));
  if (capture == nullptr || capture->first == capture->end) return;
  Capture* entry = recorder.graphs.by_handle.claim(key_of(handle));
  if (entry == nullptr) return recorder.flag(ring::graphs_full);
  *entry = *capture;
}

}  // namespace

[[gnu::noinline]] void note_capture_begins(Recorder& recorder, StreamKey stream) noexcept {
  const std::uint32_t id = add(recorder.graphs.capture_count, 1);
  Capture* capture = recorder.graphs.open.claim(id);
  if (capture == nullptr) return recorder.flag(ring::graphs_full);
  *capture = {id, load(recorder.graphs.call_count), 0};
  begin_stream_capture(recorder, stream, id);
}

[[gnu::noinline]] void note_capture_ends(Recorder& recorder, StreamKey stream,
                                         const void* graph) noexcept {
  const std::uint32_t id = capture_of(recorder, stream);
  Capture* capture = recorder.graphs.open.find(id);
  if (capture == nullptr) return;
  capture->end = load(recorder.graphs.call_count);
  bind(recorder, graph, capture);
  recorder.graphs.open.erase(id);
  end_stream_capture(recorder, id);
}

bool is_capturing(Recorder& recorder, std::uint32_t capture) noexcept {
  return recorder.graphs.open.find(capture) != nullptr;
}

void capture_call(Recorder& recorder, std::uint32_t capture, CallNumber number) noexcept {
  const ring::Call* call = pending_call(recorder, number);
  if (call == nullptr) return;
  const std::uint64_t index = add(recorder.graphs.call_count, 1) - 1;
  NewCall again{call->op, ring::is_transfer(call->op.kind) ? tag_or_step_of(*call) : 0, call->site};
  if ((again.op.flags & ring::shaped) != 0) {
    again.op.flags ^= ring::shaped;
    again.shape = static_cast<std::uint32_t>(call->tag_or_step);
  }
  recorder.graphs.calls[index % GraphTables::capacity] = {
      capture, GroupRef::to(&recorder.file->groups[call->group]), again};
}

[[gnu::noinline]] void note_graph_copied(Recorder& recorder, const void* graph,
                                         const void* copy) noexcept {
  bind(recorder, copy, recorder.graphs.by_handle.find(key_of(graph)));
}

[[gnu::noinline]] void note_graph_destroyed(Recorder& recorder, const void* handle) noexcept {
  recorder.graphs.by_handle.erase(key_of(handle));
}

[[gnu::noinline]] void note_graph_launched(Recorder& recorder, const void* executable,
                                           StreamKey stream) noexcept {
  note_unrecorded_graph_calls(recorder);
  const Capture* capture = recorder.graphs.by_handle.find(key_of(executable));
  if (capture != nullptr &&
      load(recorder.graphs.call_count) - capture->first > GraphTables::capacity) {
    recorder.flag(ring::graphs_full);
    capture = nullptr;
  }
  if (capture == nullptr) {
    // Any graph may then be one whose calls were forgotten.
    if ((load(recorder.header().flags) & ring::graphs_full) != 0) recorder.note_progress();
    return;
  }
  // A graph's branches may run side by side, so its calls share a ticket.
  const ring::Launch launch = note_launch(recorder, stream, this_thread().device);
  for (std::uint64_t index = capture->first; index < capture->end; ++index) {
    const CapturedCall& captured = recorder.graphs.calls[index % GraphTables::capacity];
    ring::Group* group = captured.capture == capture->id ? captured.group.get() : nullptr;
    if (group == nullptr) continue;
    mark_launched(recorder, begin_call(recorder, *group, captured.call), launch);
  }
}

}  // namespace ddpdiag::inject
