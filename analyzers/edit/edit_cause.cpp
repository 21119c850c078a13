#include "analyzers/edit/edit_cause.h"

namespace ddpdiag {
namespace {

std::optional<Cause> cause_of_omission(const Edit& edit) {
  const bool few_have_left = edit.lacker.call == nullptr && edit.kind == EditKind::skipped &&
                             edit.lacker.ranks.size() < edit.maker.ranks.size();
  if (edit.is_step) return Cause::uneven_steps;
  if (few_have_left && !edit.has_drifted) return std::nullopt;
  if (phase_of(edit.site) == Phase::constructor) return Cause::group_creation_mismatch;
  return is_transfer(edit.operation) && edit.kind != EditKind::added ? Cause::order_cycle
                                                                     : Cause::skipped_collective;
}

}  // namespace

std::optional<Cause> cause_of(const Edit& edit, const Divergence& divergence) {
  if (edit.is_omission()) return cause_of_omission(edit);
  if (edit.maker.phase() == Phase::constructor || edit.lacker.phase() == Phase::constructor)
    return Cause::group_creation_mismatch;
  if (edit.kind == EditKind::unknown)
    return divergence.are_paired ? std::optional{Cause::skipped_collective} : std::nullopt;
  if (edit.change == Change::model) return Cause::interleaved_models;
  if (edit.change == Change::thread) return Cause::thread_race;
  return edit.maker.group == edit.lacker.group ? Cause::collective_mismatch : Cause::order_cycle;
}

}  // namespace ddpdiag
