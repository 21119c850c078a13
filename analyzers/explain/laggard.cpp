#include "analyzers/explain/laggard.h"

#include <cmath>

#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

Doing doing_of(const Laggard& laggard, const WaitGraph& graph) {
  const Member& member = *laggard.member;
  const Thread* thread = laggard.chain.front().thread;
  if (member.is_stopped()) return Doing::stopped;
  if (has_left(member) && !graph.needs.empty()) return Doing::left;
  if (thread == nullptr || thread->state == RunState::unknown) return Doing::unknown;
  const bool on_gpu = thread->wait && thread->wait->kind == WaitKind::device;
  return laggard.chain.size() == 1 && (on_gpu || !is_asleep(*thread)) ? Doing::busy
                                                                      : Doing::blocked;
}

void add_link(Finding& finding, const Member& member, const Link& link, const Link* next) {
  const std::string who = link.role.empty()
                              ? fmt::format("Rank {} (process {} on {})", member.rank,
                                            member.process->pid, member.snapshot->host)
                              : capitalised(link.role);
  std::string sentence = fmt::format(
      "{} is {}", who,
      next != nullptr ? describe_wait_for(link, *next) : describe_holdup(*member.snapshot, link));
  sentence += at_line(link);
  if (link.thread != nullptr && link.thread->cpu_share && next == nullptr) {
    sentence += fmt::format(", using {}% of a core", std::lround(*link.thread->cpu_share * 100));
  }
  finding.evidence.push_back(sentence + ".");
}

}  // namespace

std::vector<Laggard> find_laggards(const Situation& situation, Doing doing) {
  std::vector<Laggard> found;
  for (const Member* member : situation.laggards) {
    Laggard laggard{member, follow_holdup(*member)};
    if (doing_of(laggard, situation.graph) == doing) found.push_back(std::move(laggard));
  }
  return found;
}

Finding laggard_finding(Cause cause, const Situation& situation,
                        const std::vector<Laggard>& laggards) {
  Finding finding{cause, ranks_like_first(laggards, [](const Laggard&) { return true; })};
  const auto& [member, chain] = laggards.front();
  for (auto link = chain.rbegin(); link != chain.rend(); ++link)
    add_lines(finding, *member, link->own_stack(), 2, link->role);
  for (std::size_t index = 0; index < chain.size(); ++index) {
    add_link(finding, *member, chain[index],
             index + 1 < chain.size() ? &chain[index + 1] : nullptr);
  }
  const auto where = [](const Laggard& one) { return place_key(one.chain.back().own_stack()); };
  if (const RankSet elsewhere = finding.culprits.without(ranks_like_first(laggards, where));
      !elsewhere.empty()) {
    finding.evidence.push_back(fmt::format("{} {} at other lines: see --verbose.",
                                           capitalised(elsewhere.text()),
                                           elsewhere.verb("is", "are")));
  }
  const auto& needs = situation.graph.needs;
  add_exception(finding, *member, needs.empty() ? nullptr : needs.front().member);
  add_waiters(finding, situation);
  if (const RankSet& workers = situation.condition.idle_workers; !workers.empty()) {
    const Member& worker = *situation.job.member(workers.front());
    const Stack place = follow_holdup(worker).front().own_stack();
    finding.victims.insert(workers);
    finding.evidence.push_back(
        fmt::format("No rank waits in a call, but {} all stay at one place, around {}.",
                    workers.text(), place_of(place)));
    add_lines(finding, worker, place, 1);
  }
  if (!situation.graph.proof) {
    finding.evidence.emplace_back("It may only be slow: nothing proves that it cannot go on.");
  }
  return finding;
}

std::string laggard_summary(const Situation& situation, const std::vector<Laggard>& laggards,
                            std::string (*doing)(const Laggard&)) {
  const RankSet all = ranks_like_first(laggards, [](const Laggard&) { return true; });
  const RankSet alike = ranks_like_first(laggards, doing);
  const RankSet others = all.without(alike);
  const std::string start =
      fmt::format("{} {} {}", alike.text(), alike.verb("is", "are"), doing(laggards.front()));
  if (!others.empty())
    return fmt::format("{}, and {} {} held up too.", start, others.text(),
                       others.verb("is", "are"));
  return start + (laggards.front().chain.size() == 1 ? while_others_wait(situation, all) : "") +
         ".";
}

Stack add_last_call(Finding& finding, const Member& member) {
  const Communicator* group = nullptr;
  const Call* last = nullptr;
  for (const Communicator& communicator : member.trace().communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      if (calls->empty() || (last != nullptr && calls->back().order < last->order)) continue;
      group = &communicator;
      last = &calls->back();
    }
  }
  if (last == nullptr) return {};
  const Stack& site = member.trace().site(last->site);
  finding.evidence.push_back(fmt::format("The last call of rank {} was {} #{} in {}, at {}.",
                                         member.rank, name_of(last->op.kind), last->seq,
                                         name_of(*group), place_of(site)));
  add_lines(finding, member, site);
  return site;
}

std::string at_line(const Link& link) {
  const Stack stack = link.own_stack();
  return user_frames(stack).empty() ? "" : " at " + place_of(stack);
}

}  // namespace ddpdiag
