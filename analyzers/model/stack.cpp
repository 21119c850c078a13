#include "analyzers/model/stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

bool is_installed(std::string_view file) {
  return holds(file, "site-packages/") || holds(file, "dist-packages/");
}

// PyTorch is recognised by its own folders too, since it may be a source checkout.
bool is_pytorch(std::string_view file) {
  return holds(file, "-packages/torch/") || holds(file, "/torch/distributed/") ||
         holds(file, "/torch/nn/") || holds(file, "/torch/autograd/") ||
         holds(file, "/torch/utils/") || holds(file, "/torch/multiprocessing/") ||
         holds(file, "/torch/_") || holds(file, "/torchinductor_");
}

bool is_runtime(const Frame& frame) {
  const std::string_view file = frame.file;
  if (frame.line <= 0 || file.empty()) return true;
  if (frame.native) {
    return !file.starts_with('/') || file.starts_with("/usr/include/") ||
           holds(file, "/include/c++/");
  }
  const bool standard_library =
      (holds(file, "/lib/python3") || holds(file, "/lib64/python3")) && !is_installed(file);
  const bool generated = file.starts_with('<') && file != "<string>" && file != "<stdin>" &&
                         !file.starts_with("<ipython-input-");
  return standard_library || generated || is_pytorch(file);
}

// multiprocessing starts its children with `python -c`, which is not the user's code.
bool starts_spawned_child(const Stack& stack, const Frame& frame) {
  return frame.file == "<string>" && find_frame(stack, "/multiprocessing/") != nullptr;
}

}  // namespace

bool is_user_frame(const Frame& frame) { return !is_runtime(frame) && !is_installed(frame.file); }

Stack user_frames(const Stack& stack) {
  std::vector<Frame> frames;
  std::copy_if(stack.begin(), stack.end(), std::back_inserter(frames), [&](const Frame& frame) {
    return is_user_frame(frame) && !starts_spawned_child(stack, frame);
  });
  return frames.empty() ? program_frames(stack) : std::move(frames);
}

Stack program_frames(const Stack& stack) {
  std::vector<Frame> frames;
  std::copy_if(stack.begin(), stack.end(), std::back_inserter(frames), [&](const Frame& frame) {
    return !is_runtime(frame) && !starts_spawned_child(stack, frame);
  });
  return frames;
}

const Frame* find_frame(const Stack& stack, std::string_view path_part, std::string_view function) {
  const auto found = std::find_if(stack.begin(), stack.end(), [&](const Frame& frame) {
    return (function.empty() || frame.function == function) && holds(frame.file, path_part);
  });
  return found == stack.end() ? nullptr : &*found;
}

ForkedStack split_at_fork(const Stack& stack) {
  const Frame* start = find_frame(stack, "/multiprocessing/process.py", "_bootstrap");
  if (start == nullptr) return {stack};
  return {std::vector(stack.data(), start), std::vector(start, stack.data() + stack.size())};
}

std::string short_place(const Frame& frame) {
  return fmt::format("{}:{}", frame.file.substr(frame.file.rfind('/') + 1), frame.line);
}

}  // namespace ddpdiag
