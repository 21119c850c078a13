#include "tool/collect/ring/ring_pace.h"

#include <algorithm>
#include <set>

#include "tool/collect/ring/ring_trace.h"

namespace ddpdiag {

ring::Timing timing_in(const RingImage& image, std::uint64_t call) {
  const std::size_t slot = call % ring::call_capacity;
  if (call > image.timed_calls || slot >= image.timings.size()) return {};
  const auto sound = [](float seconds) { return seconds > 0 && seconds < 1e9F ? seconds : 0; };
  return {sound(image.timings[slot].duration), sound(image.timings[slot].waited)};
}

std::vector<PaceMark> marks_in(const RingImage& image) {
  std::vector<PaceMark> marks;
  marks.reserve(image.marks.size());
  for (const ring::PaceMark& mark : image.marks) {
    marks.push_back({seconds_of(mark.time), seconds_of(mark.waited), seconds_of(mark.on_gpu),
                     mark.gpu_waits, mark.calls, mark.steps});
  }
  // The latest totals come first, and so outlast a mark of the same time.
  std::ranges::stable_sort(marks, {}, &PaceMark::time);
  const auto are_one = [](const PaceMark& one, const PaceMark& other) {
    return one.time == other.time;
  };
  marks.erase(std::unique(marks.begin(), marks.end(), are_one), marks.end());
  // Until an optimizer's first step, each microbatch was counted as one.
  for (std::size_t index = marks.size(); index-- > 1;)
    marks[index - 1].steps = std::min(marks[index - 1].steps, marks[index].steps);
  return marks;
}

std::vector<Split> splits_in(const RingImage& image, const Trace& trace) {
  constexpr std::size_t max_words = 8192;
  if (image.splits.empty()) return {};
  std::set<std::uint64_t> unfinished;
  for (const Communicator& communicator : trace.communicators) {
    for (const Call& call : communicator.collectives) {
      if (call.ragged && call.state != CallState::finished) unfinished.insert(call.order);
    }
  }
  std::vector<ring::Split> held = image.splits;
  std::ranges::sort(held, {}, [&](const ring::Split& split) {
    return unfinished.contains(split.call) ? split.call : ~split.call;
  });
  std::vector<Split> splits;
  std::size_t words = 0;
  for (const ring::Split& split : held) {
    if ((words += 2 * split.size) > max_words && !splits.empty()) break;
    Split& made = splits.emplace_back(Split{.order = split.call});
    for (std::size_t index = 0; index < 2 * split.size; ++index) {
      const int count = image.split_words[(split.first_word + index) % ring::split_word_capacity];
      (index < split.size ? made.sent : made.expected).push_back(count);
    }
  }
  std::ranges::sort(splits, {}, &Split::order);
  return splits;
}

}  // namespace ddpdiag
