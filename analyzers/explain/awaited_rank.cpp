#include "analyzers/explain/awaited_rank.h"

#include <cmath>

#include "analyzers/explain/call_origin.h"
#include "analyzers/explain/loop_words.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

Doing doing_of(const AwaitedRank& awaited, const WaitGraph& graph) {
  const Member& member = *awaited.member;
  const Thread* thread = awaited.chain.front().thread;
  if (member.is_stopped()) return Doing::stopped;
  if (has_left(member) && !graph.edges.empty()) return Doing::left;
  if (thread == nullptr || thread->state == RunState::unknown) return Doing::unknown;
  // NCCL spins while it waits there for the group's other members.
  if (is_at(thread->python, LibraryCode::destroys_group)) return Doing::blocked;
  const bool on_gpu = thread->wait && thread->wait->kind == WaitKind::device;
  return awaited.chain.size() == 1 && (on_gpu || !is_asleep(*thread)) ? Doing::busy
                                                                      : Doing::blocked;
}

void add_link(Finding& finding, const Member& member, const Link& link, const Link* next) {
  const std::string who = link.role.empty()
                              ? fmt::format("Rank {} (process {} on {})", member.rank,
                                            member.process->pid, member.snapshot->host)
                              : capitalised(link.role);
  std::string sentence = fmt::format("{} is {}", who,
                                     next != nullptr ? describe_wait_for(link, *next)
                                                     : describe_wait_chain(*member.snapshot, link));
  sentence += at_line(link);
  if (const std::string microbatch = microbatch_of(member, link.thread); !microbatch.empty())
    sentence += ", in " + microbatch;
  if (next == nullptr) sentence += add_numbers(finding, member, link);
  if (link.thread != nullptr && link.thread->cpu_share && next == nullptr) {
    sentence += fmt::format(", using {}% of a core", std::lround(*link.thread->cpu_share * 100));
  }
  finding.evidence.push_back(sentence + ".");
}

}  // namespace

std::vector<AwaitedRank> find_awaited_ranks(const JobFacts& facts, Doing doing) {
  std::vector<AwaitedRank> found;
  for (const Member* member : facts.awaited_ranks) {
    AwaitedRank awaited{member, follow_wait_chain(*member)};
    if (doing_of(awaited, facts.graph) == doing) found.push_back(std::move(awaited));
  }
  return found;
}

Finding awaited_rank_finding(Cause cause, const JobFacts& facts,
                             const std::vector<AwaitedRank>& awaited_ranks) {
  Finding finding{cause, ranks_like_first(awaited_ranks, [](const AwaitedRank&) { return true; })};
  const auto& [member, chain] = awaited_ranks.front();
  for (auto link = chain.rbegin(); link != chain.rend(); ++link)
    add_lines(finding, *member, link->own_stack(), 2, link->role);
  for (std::size_t index = 0; index < chain.size(); ++index) {
    add_link(finding, *member, chain[index],
             index + 1 < chain.size() ? &chain[index + 1] : nullptr);
  }
  const auto where = [](const AwaitedRank& one) { return place_key(one.chain.back().own_stack()); };
  if (const RankSet elsewhere = finding.culprits.without(ranks_like_first(awaited_ranks, where));
      !elsewhere.empty()) {
    finding.evidence.push_back(fmt::format("{} {} at other lines: see --verbose.",
                                           capitalised(elsewhere.text()),
                                           elsewhere.verb("is", "are")));
  }
  const auto& edges = facts.graph.edges;
  add_exception(finding, *member, edges.empty() ? nullptr : edges.front().member);
  add_waiters(finding, facts);
  if (const RankSet& workers = facts.condition.idle_workers; !workers.empty()) {
    const Member& worker = *facts.job.member(workers.front());
    const Stack place = follow_wait_chain(worker).front().own_stack();
    finding.victims.insert(workers);
    finding.evidence.push_back(
        fmt::format("No rank waits in a call, but {} all stay at one place, around {}.",
                    workers.text(), place_of(place)));
    add_lines(finding, worker, place, 1);
  }
  if (!facts.graph.proof) {
    finding.evidence.emplace_back("It may only be slow: nothing proves that it cannot go on.");
  }
  return finding;
}

std::string awaited_rank_summary(const JobFacts& facts,
                                 const std::vector<AwaitedRank>& awaited_ranks,
                                 std::string (*doing)(const AwaitedRank&)) {
  const RankSet all = ranks_like_first(awaited_ranks, [](const AwaitedRank&) { return true; });
  const RankSet alike = ranks_like_first(awaited_ranks, doing);
  const RankSet others = all.without(alike);
  const std::string start =
      fmt::format("{} {} {}", alike.text(), alike.verb("is", "are"), doing(awaited_ranks.front()));
  if (!others.empty())
    return fmt::format("{}, and {} {} held up too.", start, others.text(),
                       others.verb("is", "are"));
  return start + (awaited_ranks.front().chain.size() == 1 ? while_others_wait(facts, all) : "") +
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
