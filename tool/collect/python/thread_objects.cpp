#include "tool/collect/python/thread_objects.h"

namespace ddpdiag {

ThreadObjects read_thread_objects(const PythonHeap& heap, const FrameChain& frames,
                                  const Stack& stack) {
  constexpr std::size_t max_name = 64;
  constexpr std::string_view threading = "/threading.py";
  ThreadObjects objects;
  bool only_waits = true;  // All frames so far are threading's own.
  for (std::size_t depth = 0; depth < frames.size(); ++depth) {
    const Frame& frame = stack[depth];
    const auto runs = [&](std::string_view file, std::string_view function) {
      return frame.function == function && frame.file.ends_with(file);
    };
    const auto self = [&] { return heap.local(frames[depth], "self"); };
    if (only_waits && runs(threading, "join")) {
      objects.joined_pthread = heap.integer(heap.attribute(self(), "_ident")).value_or(0);
    } else if (only_waits && runs("/concurrent/futures/_base.py", "result")) {
      objects.awaited_future = self();
    } else if (runs("/concurrent/futures/thread.py", "_worker") && depth > 0) {
      objects.running_future = heap.attribute(heap.local(frames[depth], "work_item"), "future");
    } else if (runs(threading, "_bootstrap") && depth + 1 == frames.size()) {
      objects.name = heap.string(heap.attribute(self(), "_name"), max_name).value_or("");
    }
    only_waits &= frame.file.ends_with(threading);
  }
  return objects;
}

}  // namespace ddpdiag
