#include "tool/collect/native/merge.h"

#include <algorithm>

namespace ddpdiag {

Stack merge_stacks(const std::vector<NativeFrame>& native, const Stack& python) {
  using Role = NativeFrame::Role;
  const auto is_loop = [](const NativeFrame& entry) {
    return entry.role == Role::interpreter_loop;
  };
  const bool one_to_one =
      std::count_if(native.begin(), native.end(), is_loop) == std::ssize(python);
  Stack merged;
  auto next = python.begin();
  for (const NativeFrame& entry : native) {
    if (python.empty() || entry.role == Role::other) {
      merged.push_back(entry.frame);
    } else if (is_loop(entry)) {
      if (!one_to_one) break;
      merged.push_back(*next++);
      if (next == python.end()) break;
    }
  }
  std::copy(next, python.end(), std::back_inserter(merged));
  return merged;
}

}  // namespace ddpdiag
