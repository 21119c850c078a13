#include "tool/collect/python/thread_states.h"

#include <map>
#include <set>

namespace ddpdiag {
namespace {

constexpr std::size_t max_interpreters = 256;
constexpr std::size_t max_threads = 1 << 14;
// This many equal readings show a thread at rest. One that moves is read more often.
constexpr std::size_t readings_at_rest = 8;
constexpr std::size_t readings_in_motion = 32;

// One call of a function, wherever in it the thread is.
using Activation = std::pair<Address, Address>;

Activation activation(const cpython::CodeFrame& frame) { return {frame.address, frame.code}; }

Address gil_holder(const PythonHeap& heap, Address interpreter) {
  const cpython::InterpreterLayout& at = heap.layout().interpreter;
  const Address base = heap.layout().minor < 12 ? heap.runtime().address : interpreter;
  return heap.load<std::int32_t>(base + at.gil_locked) == 1 ? heap.load(base + at.gil_holder) : 0;
}

// Whether a frame lacks a caller only because it has yielded or returned since we came to it.
bool has_been_left(const PythonHeap& heap, const cpython::CodeFrame& frame) {
  const cpython::Layout& at = heap.layout();
  if (heap.load(frame.address + at.frame.previous) != 0) return false;
  if (at.minor >= 11) {
    return heap.load<std::uint8_t>(frame.address + at.frame.owner) == cpython::owned_by_generator;
  }
  constexpr std::uint32_t resumable = 0x2a0;  // CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR
  const bool freed = heap.load(frame.address) == 0;
  return freed || (heap.load<std::uint32_t>(frame.code + at.code.flags) & resumable) != 0;
}

// A link that was torn may still cut a reading short. Keeps the readings that end at the commonest
// frame of those never seen to have a caller.
void keep_whole_readings(std::vector<FrameChain>& readings) {
  std::set<Activation> called;
  for (const FrameChain& frames : readings) {
    for (std::size_t index = 0; index + 1 < frames.size(); ++index) {
      called.insert(activation(frames[index]));
    }
  }
  const auto root_of = [](const FrameChain& frames) {
    return frames.empty() ? Activation{} : activation(frames.back());
  };
  std::map<Activation, int> votes;
  std::optional<Activation> root;
  for (const FrameChain& frames : readings) {
    const Activation candidate = root_of(frames);
    if (called.contains(candidate)) continue;
    const int count = ++votes[candidate];
    if (!root || count > votes[*root]) root = candidate;
  }
  std::erase_if(readings, [&](const FrameChain& frames) { return root_of(frames) != root; });
}

}  // namespace

std::vector<Address> read_interpreters(const PythonHeap& heap) {
  std::vector<Address> found;
  const cpython::Layout& at = heap.layout();
  for (Address next = heap.load(heap.runtime().address + at.runtime.interpreters); next != 0;
       next = heap.load(next + at.interpreter.next)) {
    require(found.size() < max_interpreters);
    found.push_back(next);
  }
  return found;
}

std::vector<PythonThreadState> read_thread_states(const PythonHeap& heap) {
  std::vector<PythonThreadState> found;
  const cpython::ThreadLayout& at = heap.layout().thread;
  for (const Address interpreter : read_interpreters(heap)) {
    const Address holder = gil_holder(heap, interpreter);
    for (Address next = heap.load(interpreter + heap.layout().interpreter.threads); next != 0;
         next = heap.load(next + at.next)) {
      require(found.size() < max_threads && heap.load(next + at.interpreter) == interpreter);
      found.push_back(
          {.address = next,
           .pthread = heap.load(next + at.pthread),
           .native_id = at.native_id == cpython::absent ? 0 : heap.load(next + at.native_id),
           .holds_gil = next == holder});
    }
  }
  return found;
}

FrameChain read_frames(const PythonHeap& heap, const PythonThreadState& thread) {
  heap.memory().refresh();
  return walk_frames(heap, thread);
}

FrameChain walk_frames(const PythonHeap& heap, const PythonThreadState& thread) {
  require(heap.load(thread.address + heap.layout().thread.pthread) == thread.pthread);
  FrameChain frames;
  const auto keep = [&](const cpython::CodeFrame& frame) {
    frames.push_back(frame);
    return true;
  };
  require(heap.walk(heap.innermost_frame(thread.address), keep) == cpython::WalkEnd::outermost);
  require(frames.empty() || !has_been_left(heap, frames.back()));
  return frames;
}

std::optional<FrameChain> read_settled_frames(const PythonHeap& heap,
                                              const PythonThreadState& thread) {
  std::vector<FrameChain> readings;
  bool at_rest = true;
  for (std::size_t count = 0; count < (at_rest ? readings_at_rest : readings_in_motion); ++count) {
    std::optional<FrameChain> frames = attempt([&] { return read_frames(heap, thread); });
    at_rest = at_rest && frames && (readings.empty() || *frames == readings.front());
    if (frames) readings.push_back(std::move(*frames));
  }
  return agreed_frames(std::move(readings));
}

std::optional<FrameChain> agreed_frames(std::vector<FrameChain> readings) {
  keep_whole_readings(readings);
  if (readings.size() < 2) return std::nullopt;
  FrameChain agreed = std::move(readings.back());
  readings.pop_back();
  for (const FrameChain& other : readings) {
    auto [ours, theirs] =
        std::mismatch(agreed.rbegin(), agreed.rend(), other.rbegin(), other.rend());
    // A call that only moved on is still there, though what it called is not.
    if (ours != agreed.rend() && theirs != other.rend() &&
        activation(*ours) == activation(*theirs)) {
      ++ours;
    }
    agreed.erase(agreed.begin(), ours.base());
  }
  return agreed;
}

}  // namespace ddpdiag
