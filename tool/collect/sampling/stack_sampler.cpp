#include "tool/collect/sampling/stack_sampler.h"

#include "analyzers/libraries/library_code.h"
#include "tool/collect/python/absolute_paths.h"
#include "tool/collect/python/find_python.h"
#include "tool/collect/python/thread_ids.h"

namespace ddpdiag {

StackSampler::StackSampler(int pid, SymbolFinder& finder) : target_{pid} {
  Process process{.pid = pid};
  LiveTarget passing{pid};  // Its mappings are not worth keeping.
  runtime_ = recognise_python(TargetMemory{target_}, find_python(process, passing, finder));
}

void StackSampler::find_thread(const PythonHeap& heap, int tid) {
  const ThreadIds ids{Process{.threads = {{.tid = tid}}}, target_, heap.memory()};
  for (const PythonThreadState& thread : read_thread_states(heap)) {
    if (ids.tid_of(thread.pthread, thread.native_id) != tid) continue;
    thread_ = thread;
    tid_ = tid;
    return;
  }
  throw BadMemory{};
}

const StackSampler::KnownFrame& StackSampler::frame_of(const PythonHeap& heap,
                                                       const cpython::CodeFrame& at) {
  const FrameKey key{at.code, at.instruction, heap.name_of(at.code),
                     heap.load<std::int32_t>(at.code + heap.layout().code.first_line)};
  if (const auto known = frames_.find(key); known != frames_.end()) return known->second;
  Stack alone{heap.frame_at(at.code, at.instruction)};
  make_paths_absolute(target_, alone);
  const bool tells = !program_frames(alone).empty() || is_at(alone, LibraryCode::loader) ||
                     is_at(alone, LibraryCode::c10d);
  return frames_[key] = {alone.front(), tells};
}

Stack StackSampler::stack_of(const PythonHeap& heap, const FrameChain& chain) {
  constexpr std::size_t most_known = 8192;
  constexpr std::size_t most_frames = 48;
  if (frames_.size() + stacks_.size() > most_known) {
    stacks_.clear();
    frames_.clear();
  }
  std::vector<const KnownFrame*> kept;
  for (const cpython::CodeFrame& at : chain) {
    const KnownFrame& known = frame_of(heap, at);
    if (kept.empty() || known.tells) kept.push_back(&known);
    if (kept.size() == most_frames) break;
  }
  const auto [entry, is_new] = stacks_.try_emplace(kept);
  if (is_new) {
    for (const KnownFrame* known : kept) entry->second.push_back(known->frame);
  }
  return entry->second;
}

Stack StackSampler::read(int tid) {
  constexpr std::uint64_t budget = 500'000;
  for (int tries = 0; runtime_ && tries < 2; ++tries) {
    const TargetMemory memory{target_, budget};
    const PythonHeap heap{memory, *runtime_};
    const std::optional<Stack> stack = attempt([&] {
      if (tid != tid_) find_thread(heap, tid);
      return stack_of(heap, read_frames(heap, thread_));
    });
    if (stack) return *stack;
  }
  return {};
}

}  // namespace ddpdiag
