#include "analyzers/edit/sides.h"

#include <algorithm>

#include "analyzers/program/outline.h"
#include "analyzers/progress/wait_model.h"

namespace ddpdiag {
namespace {

bool lacks_caller(const Stack& site) { return site.empty() || is_autograd_hook(site); }

}  // namespace

const Stack& RankClass::site() const {
  const Stack& recorded = trace().site(call != nullptr ? call->site : 0);
  const Thread* main = member->main_thread();
  if (!lacks_caller(recorded) || call == nullptr || main == nullptr) return recorded;
  return phase_of(main->python) == Phase::backward ? main->python : recorded;
}

const Stack* RankClass::forward_before() const {
  if (call == nullptr || !lacks_caller(site())) return nullptr;
  const auto& calls = end->communicator->collectives;
  const auto forward = std::find_if(calls.rbegin(), calls.rend(), [&](const Call& one) {
    return one.order < call->order && phase_of(trace().site(one.site)) == Phase::forward;
  });
  return forward != calls.rend() ? &trace().site(forward->site) : nullptr;
}

const Stack& RankClass::surroundings() const {
  if (call == nullptr || !lacks_caller(site())) return site();
  if (const Stack* forward = forward_before()) return *forward;
  const Thread* main = member->main_thread();
  return main != nullptr ? main->python : site();
}

Phase RankClass::phase() const { return call != nullptr ? phase_of(trace(), *call) : Phase::user; }

bool RankClass::edges(const RankClass& other) const {
  if (call == nullptr) return false;
  const Rank rank = other.member->rank;
  return is_in_transfer() ? group->rank_at(call->op.peer) == rank : group->members.contains(rank);
}

const RankClass& Divergence::side_of(const RankClass& one) const {
  return *std::ranges::find(sides, one.member, &RankClass::member);
}

const RankClass& Divergence::other_than(const RankClass& side) const {
  return side.member == usual().member ? odd() : usual();
}

bool Divergence::gave_wrong_data() const {
  if (unfinished || odd().call == nullptr || usual().call == nullptr) return false;
  const Operation& one = odd().call->op;
  const Operation& other = usual().call->op;
  return one.kind != other.kind || hang_together(*odd().group, one, other);
}

Sources sources_of(const RankClass& one, const RankClass& other) {
  Sources both = one.member->snapshot->sources;
  merge_sources(both, other.member->snapshot->sources);
  return both;
}

}  // namespace ddpdiag
