#include "analyzers/libraries/pytorch.h"

#include <algorithm>

namespace ddpdiag {

Seconds default_timeout(std::string_view backend) { return backend == "nccl" ? 10 * 60 : 30 * 60; }

// A core has no names of threads.
bool is_autograd(const Thread& thread) {
  if (!thread.name.empty()) return thread.name.starts_with("pt_autograd");
  return std::ranges::count(thread.native, "torch::autograd::Engine::thread_init",
                            &Frame::function) > 0;
}

bool is_in_backward(const Thread& thread) {
  return !thread.python.empty() && thread.python.front().function == "_engine_run_backward";
}

bool waits_block_on_nccl(const Process& process) {
  const auto found = process.environment.find("TORCH_NCCL_BLOCKING_WAIT");
  return found != process.environment.end() && found->second == "1";
}

bool is_at_pytorch_work(const Stack& python) {
  constexpr std::string_view paths[] = {"/torch/nn/",
                                        "/torch/autograd/",
                                        "/torch/optim/",
                                        "/torch/utils/data/",
                                        "/torch/_dynamo/",
                                        "/torch/_inductor/",
                                        "/torch/serialization.py",
                                        "/torch/distributed/distributed_c10d.py"};
  return std::ranges::any_of(paths, [&](auto path) { return find_frame(python, path) != nullptr; });
}

}  // namespace ddpdiag
