// Several DDP models share a group, and ranks ran them in different orders.
#include <algorithm>
#include <set>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/job/alignment.h"

namespace ddpdiag {
namespace {

const Stack& built_at(const RankClass& side) {
  const Model* model = model_of(side);
  return side.trace().site(model != nullptr ? model->site : 0);
}

std::string name_model(const RankClass& side) {
  return fmt::format("model {} (built at {})", side.call->model, place_of(built_at(side)));
}

// Each thread or stream may then run at its own pace, so no fixed order can be relied on.
bool models_run_on_own_threads(const RankClass& side) {
  std::set<std::string> roles;
  for (const Call& call : side.end->communicator->collectives) {
    if (call.model != 0) roles.insert(thread_role(side.trace().site(call.site)));
    if (roles.size() > 1) return true;
  }
  return false;
}

}  // namespace

Explanation interleaved_models(const JobFacts& facts) {
  if (facts.edit.cause != Cause::interleaved_models) return std::nullopt;
  const RankClass& odd = facts.edit.culprit();
  const RankClass& usual = facts.edit.peer();
  Finding finding = edit_finding(facts, fork_of(facts));
  finding.summary = fmt::format("{} ran {} where {} ran {}, in the same group.", odd.ranks.text(),
                                name_model(odd), usual.ranks.text(), name_model(usual));
  for (const RankClass* side : {&odd, &usual})
    add_lines(finding, *side->member, built_at(*side), 2);
  if (agree(odd.call->op, usual.call->op)) {
    finding.evidence.insert(
        finding.evidence.begin(),
        "Their buckets have the same size, so nothing failed: the gradients of different "
        "models were averaged together, and the weights are wrong.");
  }
  finding.fix =
      models_run_on_own_threads(odd)
          ? "the models run on threads of their own, so give each its own group: "
            "`DDP(model, process_group=dist.new_group())`."
          : "run the models in the same order on every rank. If the order is random or depends on "
            "data, choose it on rank 0 and broadcast it. A group per model would not help: "
            "the ranks would wait in different groups.";
  return disagreement(finding, Strength::recorded, facts);
}

}  // namespace ddpdiag
