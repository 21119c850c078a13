// A rank's backward left a DDP bucket unreduced, since some of its parameters got no gradient.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/pytorch_errors.h"

namespace ddpdiag {
namespace {

struct Unreduced {
  const Member* member;
  const Model* model;
};

std::vector<Unreduced> find_unreduced(const Job& job) {
  std::vector<Unreduced> found;
  for (const Member& member : job.members) {
    const auto& models = member.trace().models;
    const auto model =
        std::ranges::find_if(models, [](const Model& one) { return one.unreduced.count > 0; });
    if (model != models.end()) found.push_back({&member, &*model});
  }
  return found;
}

// After the model's last call in an earlier step.
Point first_missed_step(const Unreduced& one) {
  std::uint64_t last = 0;
  for (const Communicator& end : one.member->trace().communicators) {
    if (&end - one.member->trace().communicators.data() != one.model->communicator) continue;
    for (const Call& call : end.collectives) {
      if (call.model == one.model->ordinal && call.step < one.model->unreduced.first_step)
        last = call.order + 1;
    }
  }
  return point::before_call(last);
}

// Between two backward passes of one step a model is half reduced for good reason.
bool explains_trouble(const JobFacts& facts, const RankSet& ranks) {
  const bool refused = std::ranges::any_of(facts.failures, [&](const Failure& failure) {
    return failure.exception && reports_unreduced_buckets(*failure.exception);
  });
  const bool in_split =
      facts.divergence && std::ranges::any_of(facts.divergence->sides, [&](const RankClass& side) {
        return side.call != nullptr && side.phase() == Phase::backward &&
               !ranks.contains(side.member->rank);
      });
  return refused || in_split;
}

std::string list_parameters(const std::vector<std::string>& names) {
  constexpr std::size_t shown = 6;
  std::string text;
  for (std::size_t index = 0; index < std::min(shown, names.size()); ++index)
    text += (index > 0 ? ", " : "") + names[index];
  return names.size() > shown ? text + " and more" : text;
}

}  // namespace

Explanation unused_parameters(const JobFacts& facts) {
  const std::vector<Unreduced> found = find_unreduced(facts.job);
  if (found.empty()) return std::nullopt;
  const RankSet ranks = ranks_like_first(found, [](const Unreduced&) { return true; });
  if (!explains_trouble(facts, ranks)) return std::nullopt;

  const auto& [member, model] = found.front();
  const Stack& backward = member->trace().site(model->unreduced.site);
  Finding finding{Cause::unused_parameters, ranks};
  finding.summary = fmt::format(
      "on {}, backward() at {} gave some parameters no gradient in step {}, so DDP never reduced "
      "them.",
      ranks.text(), place_of(backward), model->unreduced.first_step);
  add_lines(finding, *member, backward);
  add_lines(finding, *member, member->trace().site(model->site), 2);
  finding.evidence.push_back(
      fmt::format("Bucket {} of {} of the model built at {} was not reduced on rank {}.",
                  model->first_unreduced_bucket + 1, model->bucket_count,
                  place_of(member->trace().site(model->site)), member->rank));
  if (!model->unused_parameters.empty()) {
    finding.evidence.push_back(
        fmt::format("Without a gradient: {}.", list_parameters(model->unused_parameters)));
  }
  add_waiters(finding, facts);
  finding.fix =
      "pass find_unused_parameters=True to DDP, or make every parameter reach the loss on every "
      "rank, for example by adding the unused branch's output times 0.";
  Fact fact{.finding = finding,
            .strength = Strength::recorded,
            .cleared = facts.job.ranks().without(ranks),
            .is_comparison = true};
  for (const Unreduced& one : found) fact.when[one.member->rank] = first_missed_step(one);
  return fact;
}

}  // namespace ddpdiag
