#include "analyzers/evidence/refused_models.h"

#include "analyzers/program/traceback.h"

namespace ddpdiag {

namespace {

std::optional<PythonException> fatal_exception(const Member* member) {
  return member != nullptr && member->ended_badly() ? last_exception(member->process->printed)
                                                    : std::nullopt;
}

// Ranks that compare their numbers of parameters all raise. If the one that is named did not, it
// may have been in another call, whose data was taken for its number.
bool may_be_false(const Job& job, const PythonException& exception, Rank named) {
  if (!reports_parameter_count(exception)) return false;
  const auto own = fatal_exception(job.member(named));
  return !own || !reports_parameter_count(*own);
}

}  // namespace

std::optional<RefusedModels> find_refused_models(const Job& job) {
  RefusedModels found{{0}};
  bool all_check = false;
  for (const Member& member : job.members) {
    const auto exception = fatal_exception(&member);
    const auto other = exception ? rank_with_other_model(*exception) : std::nullopt;
    if (!exception || !other) continue;
    // A log's own fact then says as much as is known.
    if (member.is_imported() && may_be_false(job, *exception, *other)) continue;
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
