#include "analyzers/libraries/call_site.h"

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {

bool is_autograd_hook(const Stack& site) {
  return std::ranges::any_of(site,
                             [](const Frame& frame) {
                               return !frame.native && holds(frame.function, "backward");
                             }) &&
         program_frames(site).empty();
}

Phase phase_of(const Stack& site) {
  constexpr std::string_view ddp = "/torch/nn/parallel/distributed.py";
  // A framework may reduce the gradients in its own backward(), after autograd's has returned.
  const auto is_librarys_backward = [](const Frame& frame) {
    return frame.function == "backward" && !is_user_frame(frame);
  };
  if (find_frame(site, "/torch/autograd/", "_engine_run_backward") != nullptr ||
      std::ranges::any_of(site, is_librarys_backward) || is_autograd_hook(site)) {
    return Phase::backward;
  }
  if (find_frame(site, ddp, "__init__") != nullptr) return Phase::constructor;
  if (find_frame(site, ddp, "forward") != nullptr ||
      find_frame(site, ddp, "_pre_forward") != nullptr ||
      find_frame(site, "/fsdp/", "_pre_forward") != nullptr) {
    return Phase::forward;
  }
  return Phase::user;
}

Phase phase_of(const Trace& trace, const Call& call) {
  const Stack& site = trace.site(call.site);
  if (!site.empty()) return phase_of(site);
  // PyTorch's recorder has no frames for an autograd thread.
  const bool reduces = call.op.kind == OpKind::all_reduce || call.op.kind == OpKind::reduce_scatter;
  const bool others_have_frames =
      trace.source == TraceSource::flight_recorder && trace.sites.size() > 1;
  return reduces && (call.model != 0 || others_have_frames) ? Phase::backward : Phase::user;
}

bool is_join_shadow(const Stack& site) {
  return find_frame(site, "/torch/distributed/algorithms/join.py", "__exit__") != nullptr;
}

std::string place_key(const Stack& site) {
  std::string key;
  for (const Frame& frame : program_frames(site)) key += short_place(frame) + ' ';
  return key;
}

bool same_place(const Stack& one, const Stack& other) {
  const std::string key = place_key(one);
  return !key.empty() && key == place_key(other);
}

std::string thread_role(const Stack& site) {
  if (site.empty() || !site.back().file.ends_with("/threading.py")) return {};
  const Stack own = user_frames(site);
  return own.empty() ? "thread" : own.back().function;
}

}  // namespace ddpdiag
