// Ranks reached the same place in the program with another operation, size, type or root.
#include "analyzers/causes/causes.h"
#include "analyzers/evidence/split_sizes.h"
#include "analyzers/explain/call_origin.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/job/alignment.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/model/shape.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

struct Difference {
  const char* what;
  const char* fix;
};

Difference difference(const Call& one_call, const Call& other_call, bool transfer) {
  if (routes_differ(one_call, other_call)) {
    return {"communicator: only one is in a batch, and PyTorch gives the other one of its own",
            "use batch_isend_irecv on both sides or on neither."};
  }
  const Operation& one = one_call.op;
  const Operation& other = other_call.op;
  if (!transfer && one.kind != other.kind) {
    return {"operation", "make every rank call the same collective here, in the same order."};
  }
  if (one.type != other.type) {
    return {"data type", "convert the tensor to one dtype on every rank before the call."};
  }
  if (one.count != other.count) {
    return {"size",
            "give the tensor one shape on every rank: pad it, or exchange the sizes first "
            "(all_gather_object does)."};
  }
  if (one.peer != other.peer) {
    return {"root",
            "pass the same src or dst on every rank. If it depends on data, agree on it first."};
  }
  return {"reduction", "pass the same ReduceOp on every rank."};
}

// The call's line uses a loop's variable, or its earlier calls differ among themselves.
bool takes_turns(const RankClass& side) {
  const Sources& sources = side.member->snapshot->sources;
  if (const Stack frames = user_frames(side.site()); !frames.empty()) {
    const std::string line = source_line(sources, frames.front().file, frames.front().line);
    for (const std::string& name : loop_variables(sources, frames.front())) {
      if (holds_any(line, {"[" + name + "]", "(" + name + ")", "(" + name + "."})) return true;
    }
  }
  const Call* first = nullptr;
  for (const Call& call : side.end->communicator->collectives) {
    if (call.site != side.call->site || call.order >= side.call->order) continue;
    if (first == nullptr) first = &call;
    if (without_shape(call.op) != without_shape(first->op)) return true;
  }
  return false;
}

Explanation forgotten_mismatch(const JobFacts& facts) {
  for (const Group& group : facts.job.groups) {
    const auto lost = lost_mismatch(group);
    if (!lost) continue;
    const Finding finding{
        .cause = Cause::collective_mismatch,
        .culprits = lost->odd,
        .summary =
            fmt::format("{} made a collective with other arguments, between #{} and #{} of {}.",
                        lost->odd.text(), lost->first_seq, lost->last_seq, group.title()),
        .evidence = {"The ranks' hashes of those calls differ. The calls have left the ring, so "
                     "which one it was is unknown."},
        .fix =
            "run the job again and end it soon after that call, so that the ring still holds it."};
    return disagreement(finding, Strength::majority, facts);
  }
  return std::nullopt;
}

std::string pair_text(const SplitMismatch::Pair& pair) {
  const std::string sent = counted(pair.sent, "element");
  if (pair.sender == pair.receiver) {
    return fmt::format("rank {} sends itself {} and expects {}", pair.sender->rank(), sent,
                       with_commas(pair.expected));
  }
  return fmt::format("rank {0} sends {1} to rank {2}, which expects {3}", pair.sender->rank(), sent,
                     pair.receiver->rank(), with_commas(pair.expected));
}

Fact unequal_splits(const SplitMismatch& mismatch, const JobFacts& facts) {
  const SplitMismatch::Pair& first = mismatch.pairs.front();
  const auto site_of = [&](const GroupEndpoint& end) -> const Stack& {
    return end.member->trace().site(end.collective(mismatch.seq)->site);
  };
  const OpKind kind = first.sender->collective(mismatch.seq)->op.kind;
  Finding finding{
      .cause = Cause::collective_mismatch,
      .culprits = mismatch.ranks,
      .victims = facts.graph.waiting.without(mismatch.ranks),
      .summary = fmt::format("{}, in {} at {}.", pair_text(first), name_of(kind),
                             place_of(site_of(*first.sender))),
      .heading = fmt::format("{}, collective #{}", mismatch.group->title(), mismatch.seq),
      .fix = kind == OpKind::all_to_all
                 ? "exchange the split sizes first, with an all_to_all of the counts, and take the "
                   "output splits from its result."
                 : "gather the sizes first, and build the list of tensors from them on every rank.",
      .divergence = Position{mismatch.group->name, mismatch.seq}};
  for (const SplitMismatch::Pair& pair : mismatch.pairs) {
    const auto add_row = [&](const GroupEndpoint& end, std::string arguments) {
      finding.rows.push_back({{end.rank()},
                              std::string{name_of(kind)},
                              std::move(arguments),
                              locate(*end.member, site_of(end))});
      add_lines(finding, *end.member, site_of(end));
    };
    add_row(*pair.sender,
            fmt::format("sends {} to rank {}", with_commas(pair.sent), pair.receiver->rank()));
    add_row(*pair.receiver, fmt::format("expects {} from rank {}", with_commas(pair.expected),
                                        pair.sender->rank()));
  }
  if (mismatch.pair_count > mismatch.pairs.size())
    finding.evidence.push_back(
        fmt::format("In all, {} disagree.", counted(mismatch.pair_count, "pair")));
  if (!same_place(site_of(*first.sender), site_of(*first.receiver))) {
    finding.evidence.emplace_back(
        "The two calls were made from different lines, so one rank may have left a call out.");
  }
  if (!mismatch.unfinished)
    finding.evidence.emplace_back("The call returned all the same, so its data is wrong.");
  return disagreement(finding, Strength::recorded, facts);
}

}  // namespace

Explanation collective_mismatch(const JobFacts& facts) {
  if (const auto splits = find_split_mismatch(facts.job)) return unequal_splits(*splits, facts);
  if (!facts.divergence) return forgotten_mismatch(facts);
  const Edit& edit = facts.edit;
  if (edit.cause != Cause::collective_mismatch) return std::nullopt;
  const RankClass& odd = edit.culprit();
  const RankClass& usual = edit.peer();
  const bool transfer = odd.is_in_transfer();
  const auto [what, fix] = difference(*odd.call, *usual.call, transfer);
  const Parting parting = fork_of(facts);
  Finding finding = edit_finding(facts, parting);
  const bool is_swap = parting.is_swap || edit.kind == EditKind::swapped;
  if (is_swap) {
    if (finding.fix.empty()) finding.fix = "make these two calls in one order on every rank.";
    return disagreement(finding, Strength::recorded, facts);
  }
  const std::string call =
      fmt::format("{} at {}", name_of(odd.call->op.kind),
                  place_of(past_helpers(odd.site(), odd.trace(), usual.site())));
  if (transfer) {
    finding.summary =
        fmt::format("the send and the receive of {} differ in {}.", finding.culprits.text(), what);
  } else if (odd.call->op.kind == usual.call->op.kind) {
    finding.summary =
        edit.strays.reason == Reason::none
            ? fmt::format("{} each gave {} another {}.", finding.culprits.text(), call, what)
            : fmt::format("{} called {} with another {} than {}.", finding.culprits.text(), call,
                          what, usual.ranks.text());
  }
  const bool is_same_kind = transfer || odd.call->op.kind == usual.call->op.kind;
  if (is_same_kind || finding.fix.empty()) finding.fix = fix;
  if (is_same_kind && takes_turns(odd))
    add_advice(finding,
               "If this line goes through several tensors, take the same ones in one order on "
               "every rank.");
  return disagreement(finding, Strength::recorded, facts);
}

}  // namespace ddpdiag
