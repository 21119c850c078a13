#include "analyzers/libraries/pytorch_errors.h"

#include <algorithm>
#include <charconv>

#include "analyzers/model/words.h"

namespace ddpdiag {

bool is_secondary(const PythonException& exception) {
  constexpr std::string_view types[] = {"DistNetworkError", "DistStoreError", "DistBackendError",
                                        "SignalException", "KeyboardInterrupt"};
  constexpr std::string_view phrases[] = {
      "Connection closed by peer", "Connection reset by peer",
      "Timed out waiting",         "Broken pipe",
      "connectFullMesh failed",    "NCCL communicator was aborted",
      "remote process exited",     "operation timeout"};
  const auto in = [](std::string_view text) {
    return [text](auto part) { return holds(text, part); };
  };
  const bool from_torch = holds(exception.message, "gloo") || holds(exception.message, "NCCL") ||
                          find_frame(exception.raised_at, "/torch/distributed/") != nullptr;
  return std::ranges::any_of(types, in(exception.type)) ||
         holds(exception.message, "Application timeout caused pair closure") ||
         (from_torch && std::ranges::any_of(phrases, in(exception.message)));
}

bool reports_unreduced_buckets(const PythonException& exception) {
  return holds(exception.message, "finished reduction");
}

bool reports_parameter_count(const PythonException& exception) {
  return holds(exception.message, "DDP expects same model");
}

std::optional<Rank> rank_with_other_model(const PythonException& exception) {
  const std::string& text = exception.message;
  if (holds(text, "of the same param in process 0")) return 0;
  constexpr std::string_view before_rank = "params, while rank ";
  const std::size_t found = text.find(before_rank);
  if (found == text.npos || !reports_parameter_count(exception)) return std::nullopt;
  Rank rank = -1;
  std::from_chars(&text[found + before_rank.size()], text.data() + text.size(), rank);
  return rank < 0 ? std::nullopt : std::optional{rank};
}

}  // namespace ddpdiag
