#include "analyzers/libraries/model_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

struct LibraryCall {
  std::string_view path_part;
  std::string_view function;  // Empty for any.
  std::string_view name;
  bool runs_users_code = false;  // So it may lie above the user's line.
};

// The first that fits is given.
constexpr LibraryCall library_calls[] = {
    {"/torch/_dynamo/convert_frame.py", "", "a compilation", true},
    {"/torch/utils/checkpoint.py", "recompute_fn", "a checkpoint's recomputation", true},
    {"/torch/utils/checkpoint.py", "backward", "a checkpoint's recomputation", true},
    {"/megatron/core/tensor_parallel/random.py", "backward", "a checkpoint's recomputation", true},
    {"/torchmetrics/", "", "torchmetrics' sync"},
    {"/torch/nn/modules/batchnorm.py", "", "SyncBatchNorm"},
    {"/torch/nn/modules/_functions.py", "", "SyncBatchNorm"},
    {"/fsdp/", "unshard", "FSDP's unshard"},
    {"/fsdp/", "foreach_reduce", "FSDP's gradient reduction"},
    {"/fsdp/", "_reduce_grad", "FSDP's gradient reduction"},
    {"/torch/distributed/tensor/_redistribute.py", "", "DTensor's redistribution"},
};

}  // namespace

std::string_view library_call_of(const Stack& site) {
  const Stack below = below_users_line(site);
  // A reentrant checkpoint recomputes, and then runs a backward() of its own.
  const auto backward = std::ranges::find(site, "_engine_run_backward", &Frame::function);
  const Stack in_one_pass = std::vector(site.begin(), backward);
  for (const LibraryCall& one : library_calls) {
    if (find_frame(one.runs_users_code ? in_one_pass : below, one.path_part, one.function) !=
        nullptr)
      return one.name;
  }
  return {};
}

std::string module_text(const ModelPlace& place) {
  if (place.module.empty()) return {};
  const bool is_numbered = place.module.back() >= '0' && place.module.back() <= '9';
  return is_numbered ? fmt::format("{} ({})", place.module, place.module_class) : place.module;
}

std::string model_place_text(const ModelPlace& place) {
  std::string module = module_text(place);
  if (!place.microbatch) return module;
  return fmt::format("{}{}microbatch {}", module, module.empty() ? "" : ", ", *place.microbatch);
}

}  // namespace ddpdiag
