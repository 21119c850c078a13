// Some ranks made a collective call that the others never made.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

// For a fork that is not certain.
std::string fix_for(const Edit& edit) {
  const std::string call =
      fmt::format("the {} at {}", name_of(edit.operation), place_of(shown_site(edit)));
  if (edit.kind == EditKind::unknown) return "make the same calls, in one order, on every rank.";
  if (edit.kind != EditKind::turns)
    return fmt::format("make {} on every rank of its group, or on none.", call);
  return fmt::format(
      "let every rank make {} equally often, or collect results locally and communicate once after "
      "the loop.",
      call);
}

// The function that the user's line called, unless it is c10d's, which always makes its call.
void blame_library(Finding& finding, const Edit& edit) {
  const Stack below = below_users_line(edit.site);
  const auto called = std::find_if(below.rbegin(), below.rend(), [](const Frame& frame) {
    return !frame.native && !holds_any(frame.function, {"wrapper", "inner", "_call_impl"});
  });
  if (called == below.rend() || is_at({*called}, LibraryCode::c10d)) return;
  finding.evidence.push_back(
      fmt::format("No condition in the program leads past {}, so they may have parted inside {}().",
                  place_of(edit.site), called->function));
  finding.fix = fmt::format(
      "find what makes {}() communicate at {} on some ranks only: its arguments, or the state that "
      "earlier calls left.",
      called->function, place_of(edit.site));
}

// The line may not look as if it communicates.
void add_hidden_call(Finding& finding, const Stack& site) {
  const Stack below = below_users_line(site);
  if (is_at(below, LibraryCode::batch_norm)) {
    add_advice(finding, "SyncBatchNorm communicates in training mode, and not after eval().");
  } else if (phase_of(below) == Phase::forward && !is_at(below, LibraryCode::fsdp)) {
    add_advice(finding,
               "DDP's forward broadcasts the model's buffers: to run it on one rank, call "
               "`model.module(...)`.");
  }
}

}  // namespace

Explanation skipped_collective(const JobFacts& facts) {
  const Edit& edit = facts.edit;
  if (edit.cause != Cause::skipped_collective) return std::nullopt;
  Finding finding = edit_finding(facts, fork_of(facts));
  if (finding.fix.empty()) finding.fix = fix_for(edit);
  if (edit.is_unguarded && !finding.fork) blame_library(finding, edit);
  if (edit.is_omission()) add_hidden_call(finding, edit.site);
  return disagreement(finding, edit.strays.strength(), facts);
}

}  // namespace ddpdiag
