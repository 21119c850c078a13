#include "analyzers/explain/edit_words.h"

#include "analyzers/explain/call_origin.h"

namespace ddpdiag {
namespace {

// "all_reduce at train.py:61".
std::string call_text(OpKind operation, const Stack& site) {
  const Stack frames = user_frames(site);
  if (!frames.empty()) return fmt::format("{} at {}", name_of(operation), place_of(site));
  return std::string{name_of(operation)};
}

std::string call_text(const Edit& edit) { return call_text(edit.operation, shown_site(edit)); }

std::string call_text(const Edit& edit, const RankClass& side) {
  const RankClass& other = &side == &edit.maker ? edit.lacker : edit.maker;
  return call_text(side.call->op.kind, past_helpers(side.site(), side.trace(), other.site()));
}

std::string skip_summary(const Edit& edit) {
  const std::string lackers = edit.lacker.ranks.text();
  const std::string makers = edit.maker.ranks.text();
  const std::string call = call_text(edit);
  if (edit.blames(edit.maker))
    return fmt::format("{} called {}, and {} went on without it.", makers, call, lackers);
  if (edit.strays.reason != Reason::routine || is_transfer(edit.operation))
    return fmt::format("{} skipped the {} that {} called.", lackers, call, makers);
  return fmt::format("{} skipped the {}, which {} had made {} before.", lackers, call,
                     edit.lacker.ranks.verb("it", "they"), counted(edit.earlier, "time"));
}

std::string addition_summary(const Edit& edit) {
  const std::string makers = edit.maker.ranks.text();
  const std::string call = call_text(edit);
  const std::string lackers = edit.lacker.ranks.text();
  if (edit.earlier > 0)
    return fmt::format("{} called {} {} more than {}.", makers, call,
                       edit.surplus > 1 ? counted(edit.surplus, "time") : "once", lackers);
  return edit.is_alone ? fmt::format("only {} called {}.", makers, call)
                       : fmt::format("{} called {}, and {} did not.", makers, call, lackers);
}

std::string turns_summary(const Edit& edit) {
  const std::string loop = edit.loops.size() == 1 ? "the loop at " + short_place(edit.loops.front())
                                                  : std::string{"the loop"};
  const std::string left = fmt::format("{} left {}", edit.lacker.ranks.text(), loop);
  const std::string goes_on =
      fmt::format("{} went on to one more {}", edit.maker.ranks.text(), call_text(edit));
  return edit.blames(edit.lacker) ? fmt::format("{}, while {}.", left, goes_on)
                                  : fmt::format("{}, though {}.", goes_on, left);
}

std::string two_calls_summary(const Edit& edit, bool is_swap) {
  const RankClass& culprit = edit.culprit();
  const RankClass& peer = edit.peer();
  if (is_swap) {
    return fmt::format("{} began with {} and {} with {}: they make two calls in different orders.",
                       culprit.ranks.text(), call_text(edit, culprit), peer.ranks.text(),
                       call_text(edit, peer));
  }
  const auto where = [&](const RankClass& side) {
    return call_text(edit, side) +
           (culprit.group != peer.group ? " in " + side.group->label() : "");
  };
  return fmt::format("{} called {} where {} called {}.", culprit.ranks.text(), where(culprit),
                     peer.ranks.text(), where(peer));
}

}  // namespace

Stack shown_site(const Edit& edit) {
  return past_helpers(edit.site, edit.maker.trace(), edit.lacker.site());
}

std::string edit_summary(const Edit& edit) {
  if (edit.kind == EditKind::skipped) return skip_summary(edit);
  if (edit.kind == EditKind::added) return addition_summary(edit);
  if (edit.kind == EditKind::turns) return turns_summary(edit);
  return two_calls_summary(edit, edit.kind == EditKind::swapped);
}

void add_reason(Finding& finding, const Edit& edit) {
  const std::string peers = edit.peer().ranks.text();
  const bool is_argument =
      edit.kind == EditKind::changed && same_place(edit.maker.site(), edit.lacker.site());
  switch (edit.strays.reason) {
    case Reason::none:
      finding.evidence.emplace_back("Nothing shows which side is right, so all are named.");
      break;
    case Reason::witnesses:
      finding.evidence.push_back(
          fmt::format("At the same point, {} did as {} did.", edit.strays.witnesses.text(), peers));
      break;
    case Reason::routine:
      if (edit.kind == EditKind::skipped && !is_transfer(edit.operation)) break;
      finding.evidence.push_back(fmt::format(
          "{} {} as every time before, and {} did not.", capitalised(peers),
          is_argument ? "made this call" : "went on from the last call", edit.strays.ranks.text()));
      break;
    case Reason::habit:
      finding.evidence.push_back(fmt::format("By the order of the earlier calls, the {} was due.",
                                             call_text(edit, edit.peer())));
      break;
    case Reason::setting:  // Told with whatever else differs.
    case Reason::majority:
    case Reason::novelty:
      break;
  }
}

void add_drift(Finding& finding, const Edit& edit) {
  std::string sentence = "The ranks went on, and calls were paired with the wrong ones";
  if (edit.first_seq != 0) sentence += fmt::format(" from #{} on", edit.first_seq);
  sentence += ", since those had the same arguments.";
  if (edit.surplus > 1) {
    sentence +=
        fmt::format(" By now {} made {} from {} than {}.", edit.maker.ranks.text(),
                    counted(edit.surplus, fmt::format("more {} call", name_of(edit.operation))),
                    place_of(shown_site(edit)), edit.lacker.ranks.text());
  }
  finding.evidence.push_back(std::move(sentence));
}

Parting fork_of(const JobFacts& facts) {
  const Edit& edit = facts.edit;
  const Stack& made = edit.site == edit.maker.site() ? edit.maker.surroundings() : edit.site;
  const Stack& instead = edit.lacker.surroundings();
  const bool is_one_line = !edit.is_omission() && same_place(made, instead);
  // Threads start at different places, so neither came by the other's conditions.
  if (is_one_line || edit.kind == EditKind::unknown || edit.change == Change::thread ||
      (edit.lacker.call != nullptr && thread_role(made) != thread_role(instead)))
    return {};
  return find_fork(facts.job, {edit.maker.member, edit.maker.ranks, made},
                   {edit.lacker.member, edit.lacker.ranks, instead}, edit.last_common,
                   !edit.has_drifted && facts.divergence->unfinished);
}

}  // namespace ddpdiag
