#include "analyzers/evidence/refused_models.h"

#include "analyzers/program/traceback.h"

namespace ddpdiag {

std::optional<RefusedModels> find_refused_models(const Job& job) {
  RefusedModels found{{0}};
  bool all_check = false;
  for (const Member& member : job.members) {
    const auto exception =
        member.ended_badly() ? last_exception(member.process->printed) : std::nullopt;
    const auto other = exception ? rank_with_other_model(*exception) : std::nullopt;
    if (!exception || !other) continue;
    if (found.member == nullptr) found = {found.like_first, {}, &member, *exception};
    all_check |= *other != 0;
    found.others.insert(*other == 0 ? member.rank : *other);
    if (*other != 0) found.like_first.insert(member.rank);
  }
  if (found.member == nullptr) return std::nullopt;
  // Where shapes differ, only the ranks whose own differ from rank 0's raise.
  if (!all_check) found.like_first = job.ranks().without(found.others);
  return found;
}

}  // namespace ddpdiag
