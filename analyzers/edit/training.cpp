#include "analyzers/edit/training.h"

#include <algorithm>

#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

std::uint64_t steps_of(const Move& move) {
  std::uint64_t steps = 0;
  for (const Model& model : move.side.trace().models) steps += model.steps;
  return steps;
}

}  // namespace

bool has_backward(const Move& move, std::span<const Step> steps) {
  return std::ranges::any_of(steps, [&](const Step& step) {
    return phase_of(move.side.trace(), *step.call) == Phase::backward;
  });
}

bool is_training_loop(const Move& maker, const Move& lacker, const std::vector<Frame>& loops) {
  // Both are in one step, so the loop is the model's own, as over its layers.
  if (maker.side.phase() == Phase::forward && lacker.side.phase() == Phase::backward &&
      maker.side.call->step == lacker.side.call->step)
    return false;
  if (maker.side.phase() != Phase::user) return true;
  const Trace& trace = lacker.side.trace();
  const auto is_ddps = [](const Stack& site) { return phase_of(site) != Phase::user; };
  // Without DDP or FSDP, nothing tells a step from another turn.
  if (std::ranges::none_of(trace.sites, is_ddps)) return true;
  // It has taken the step that the maker is on its way to, so it only passed over this call.
  if (steps_of(lacker) > steps_of(maker) && !maker.side.member->is_imported() &&
      maker.side.call->launch.ticket == 0)
    return false;
  if (loops.empty()) return has_backward(lacker, lacker.usual_path());
  const Sources sources = sources_of(maker.side, lacker.side);
  return std::ranges::any_of(trace.sites, [&](const Stack& site) {
    return phase_of(site) == Phase::backward &&
           std::ranges::count(compare_sites(sources, {}, site).loops, loops.back()) > 0;
  });
}

}  // namespace ddpdiag
