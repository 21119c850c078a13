#include "analyzers/program/call_path.h"

#include <algorithm>

namespace ddpdiag {

CallPath call_path_of(const Stack& stack) {
  const Stack frames = user_frames(split_at_fork(stack).own);
  CallPath path{frames.rbegin(), frames.rend()};
  // A lambda or a comprehension has no statements of its own.
  std::erase_if(path, [](const Frame& frame) {
    return frame.function.starts_with('<') && frame.function != "<module>";
  });
  return path;
}

Stack place_on(const CallPath& path, std::size_t depth, int line) {
  std::vector<Frame> frames{{path[depth].file, line}};
  while (depth-- > 0) frames.push_back({path[depth].file, path[depth].line});
  return frames;
}

std::map<std::string, std::string> values_at(const Process& process, const Stack& place) {
  const auto found = std::ranges::find(process.values, place, &ConditionValues::place);
  return found != process.values.end() ? found->values : std::map<std::string, std::string>{};
}

}  // namespace ddpdiag
