#include "analyzers/progress/idle_time.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/pytorch.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/verdict.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {
namespace {

// A heartbeat, a flag or a pickled status is smaller. A gradient or an activation is larger.
constexpr std::int64_t largest_message = 4096;
// Fewer calls are those of a thread that sets the job up and leaves the work to another.
constexpr std::size_t calls_of_a_loop = 8;

// The calls of one thread that the trace holds.
struct Traffic {
  Seconds latest = 0;
  std::size_t calls = 0;
  bool trains = false;
  bool moves_data = false;
};

std::map<int, Traffic> traffic_by_thread(const Trace& trace) {
  std::map<int, Traffic> by_thread;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        const CallStart start = trace.start_of(call);
        if (start.time == 0) continue;
        Traffic& traffic = by_thread[start.thread];
        traffic.latest = std::max(traffic.latest, start.time);
        ++traffic.calls;
        traffic.trains |= call.model != 0 && call.step != 0;
        traffic.moves_data |= call.op.count > largest_message;
      }
    }
  }
  return by_thread;
}

// The heuristic that tells a rank's work from its heartbeats. The work is that of a thread that
// trains, and of the leading thread unless a thread with real traffic is blocked beside it. Another
// thread's traffic is work if it moves data while the leading thread is in no call.
class Work {
 public:
  explicit Work(const Member& member)
      : member_{member},
        leader_{leading_thread(member)},
        traffic_{traffic_by_thread(member.process->trace)} {}

  // Nothing if the latest call of all is work.
  [[nodiscard]] std::optional<Seconds> last_before_heartbeats() const {
    Seconds work = member_.process->started_at;
    Seconds heartbeat = 0;
    for (const Communicator& communicator : member_.process->trace.communicators)
      work = std::max(work, communicator.created_at);
    for (const auto& [tid, traffic] : traffic_) {
      Seconds& latest = is_work(tid, traffic) ? work : heartbeat;
      latest = std::max(latest, traffic.latest);
    }
    return heartbeat > work ? std::optional{work} : std::nullopt;
  }

  [[nodiscard]] bool leader_communicates() const {
    const auto own = traffic_.find(leader_->tid);
    return (own != traffic_.end() && own->second.calls >= calls_of_a_loop) ||
           std::ranges::any_of(traffic_, [](const auto& one) { return one.second.trains; });
  }

 private:
  [[nodiscard]] bool is_blocked(int tid) const {
    return std::ranges::any_of(member_.blocked,
                               [&](const Blocked& one) { return one.thread->tid == tid; });
  }

  [[nodiscard]] bool is_work(int tid, const Traffic& traffic) const {
    const auto& threads = member_.process->threads;
    const auto thread = std::ranges::find(threads, tid, &Thread::tid);
    // A thread that has ended beats no longer, and one of PyTorch's acts for another.
    if (traffic.trains || thread == threads.end() || is_autograd(*thread)) return true;
    if (tid != leader_->tid) return traffic.moves_data && !is_blocked(leader_->tid);
    return traffic.moves_data || std::ranges::none_of(traffic_, [&](const auto& other) {
             return other.second.trains && is_blocked(other.first);
           });
  }

  const Member& member_;
  const Thread* leader_;
  std::map<int, Traffic> traffic_;
};

bool has_one_caller(const Member& member) {
  const auto& starts = member.process->trace.starts;
  return member.is_gone() || member.process->threads.empty() ||
         std::ranges::all_of(
             starts, [&](const CallStart& start) { return start.thread == member.process->pid; });
}

std::optional<Seconds> idle_time(const Member& member, bool is_in_a_wait) {
  std::optional<Seconds> idle = member.process->idle;
  if (!idle) return std::nullopt;
  if (!has_one_caller(member)) {
    const Work work{member};
    const auto last =
        is_in_a_wait || work.leader_communicates() ? work.last_before_heartbeats() : std::nullopt;
    if (last) idle = std::max(*idle, member.snapshot->taken_at - *last);
    // Nothing shows which thread makes the calls that are not recorded.
    const std::optional<NcclState>& nccl = member.process->nccl;
    if (nccl && nccl->unrecorded_idle) idle = std::min(*idle, *nccl->unrecorded_idle);
  }
  return without_pauses(*member.snapshot, *idle);
}

// Since the rank, or a process that it waits for, was last seen to save a file. Nothing once it has
// gone for as long without a call as Gloo would wait for it.
std::optional<Seconds> since_saving(const Member& member, Seconds idle) {
  if (idle > default_timeout("gloo") || member.process->threads.empty()) return std::nullopt;
  std::optional<Seconds> least;
  for (const Link& link : follow_wait_chain(member)) {
    if (link.thread == nullptr || !link.thread->activity) continue;
    if (const auto since = link.thread->activity->since_saving)
      least = std::min(*since, least.value_or(*since));
  }
  return least ? std::optional{without_pauses(*member.snapshot, *least)} : std::nullopt;
}

// Since the last work of a world that the rank started, such as an engine's. Small calls may be a
// heartbeat, so they count only where the rank is seen to wait for that process.
std::optional<Seconds> since_helpers_worked(const Member& member) {
  std::optional<Seconds> least;
  std::vector<Link> chain;
  for (const Process* helper : member.descendants) {
    if (helper->trace.communicators.empty() || !helper->idle) continue;
    if (chain.empty()) chain = follow_wait_chain(member);
    const auto is_its = [&](int pid) {
      return pid != member.process->pid && (pid == helper->pid || pid == helper->parent_pid);
    };
    const bool is_awaited = std::ranges::any_of(chain, [&](const Link& link) {
      const bool is_blocked = link.thread != nullptr && link.thread->system_call;
      return is_its(link.process->pid) ||
             (is_blocked && std::ranges::any_of(link.thread->system_call->holders, is_its));
    });
    const auto add = [&](Seconds time) { least = std::min(time, least.value_or(time)); };
    if (is_awaited)
      add(idle_time(Member{.snapshot = member.snapshot, .process = helper}, true).value_or(0));
    for (const auto& [tid, traffic] : traffic_by_thread(helper->trace)) {
      if (traffic.trains || traffic.moves_data)
        add(without_pauses(*member.snapshot, member.snapshot->taken_at - traffic.latest));
    }
  }
  return least;
}

// For a rank that is in no call: since the last progress that is none of its own calls.
std::optional<Seconds> since_other_work(const Member& member, Seconds idle) {
  const std::optional<Seconds> saving = since_saving(member, idle);
  const std::optional<Seconds> helpers =
      member.is_gone() ? std::nullopt : since_helpers_worked(member);
  if (!saving && !helpers) return std::nullopt;
  // A time near 0 would bring on the close looks that a new wait gets.
  const Seconds shortest = std::min(inferred_proof_after, member.snapshot->stall_after / 4);
  return std::min(idle,
                  std::max(shortest, std::min(saving.value_or(idle), helpers.value_or(idle))));
}

// For each rank, the ranks that wait for it. A set that many wait for is listed once.
class Waiters {
 public:
  explicit Waiters(std::span<const WaitEdge* const> edges) {
    for (const WaitEdge* edge : edges) {
      const auto [entry, is_new] = by_set_.try_emplace(edge->awaited.identity());
      entry->second.push_back(edge->member->rank);
      for (const Rank rank : is_new ? edge->awaited : RankSet{})
        sets_of_[rank].push_back(entry->first);
    }
  }

  [[nodiscard]] bool has(Rank rank) const { return sets_of_.contains(rank); }

  // Each waiter of a set is given out once.
  void take(Rank awaited, std::vector<Rank>& into) {
    for (const void* set : sets_of_[awaited]) {
      const std::vector<Rank> waiters = std::exchange(by_set_[set], {});
      into.insert(into.end(), waiters.begin(), waiters.end());
    }
  }

 private:
  std::unordered_map<const void*, std::vector<Rank>> by_set_;
  std::unordered_map<Rank, std::vector<const void*>> sets_of_;
};

}  // namespace

std::optional<Seconds> idle_time(const Member& member) { return idle_time(member, true); }

std::unordered_map<Rank, Seconds> wait_times(const Job& job,
                                             std::span<const WaitEdge* const> edges) {
  Waiters waiters{edges};
  std::unordered_set<Rank> waiting;
  for (const WaitEdge* edge : edges) waiting.insert(edge->member->rank);
  std::vector<std::pair<Seconds, Rank>> by_idle;
  for (const Member& member : job.members) {
    const bool waits = waiting.contains(member.rank);
    const auto idle = waits || waiters.has(member.rank) ? idle_time(member) : std::nullopt;
    if (!idle) continue;
    const auto other =
        waits && !member.blocked.empty() ? std::nullopt : since_other_work(member, *idle);
    // Without a trace its own idle time counts only while it waits: its stacks may change as it
    // spins.
    if (other || waits || member.has_history())
      by_idle.emplace_back(other.value_or(*idle), member.rank);
  }
  // The latest progress goes back along the waits first, so each rank is reached once.
  std::ranges::sort(by_idle);
  std::unordered_map<Rank, Seconds> times;
  for (const auto& [idle, source] : by_idle) {
    for (std::vector<Rank> reached{source}; !reached.empty();) {
      const Rank rank = reached.back();
      reached.pop_back();
      if (times.try_emplace(rank, idle).second) waiters.take(rank, reached);
    }
  }
  std::erase_if(times, [&](const auto& one) { return !waiting.contains(one.first); });
  return times;
}

RankSet waiters_for(const WaitGraph& graph, const RankSet& awaited) {
  std::vector<const WaitEdge*> edges;
  edges.reserve(graph.edges.size());
  for (const WaitEdge& edge : graph.edges) edges.push_back(&edge);
  Waiters waiters{edges};
  std::unordered_set<Rank> reached;
  for (std::vector<Rank> open{awaited.begin(), awaited.end()}; !open.empty();) {
    const Rank rank = open.back();
    open.pop_back();
    if (reached.insert(rank).second) waiters.take(rank, open);
  }
  return RankSet{std::vector(reached.begin(), reached.end())}.without(awaited);
}

std::optional<IdleSpan> idle_span_of(const Member& member) {
  const std::optional<Seconds> idle = idle_time(member, false);
  if (!idle) return std::nullopt;
  IdleSpan idle_span{since_other_work(member, *idle).value_or(*idle)};
  const auto add = [&](const Thread& thread) {
    if (thread.activity && thread.activity->idle) {
      idle_span.length =
          std::min(idle_span.length, without_pauses(*member.snapshot, *thread.activity->idle));
    }
  };
  for (const Link& link : follow_wait_chain(member)) {
    if (link.thread != nullptr) add(*link.thread);
  }
  // The leading thread may wait for others in a way that was not followed.
  for (const Thread& thread : member.process->threads) {
    if (is_at_pytorch_work(thread.python) && !thread.communicates) add(thread);
  }
  const Thread* leader = leading_thread(member);
  if (leader != nullptr && leader->activity) {
    idle_span.watched = without_pauses(*member.snapshot, leader->activity->watched);
  } else if (leader != nullptr && !is_asleep(*leader)) {
    idle_span.watched = 0;  // One look cannot tell its work from a spin.
  }
  return idle_span;
}

bool is_getting_on(const Member& member) {
  const Thread* leader = leading_thread(member);
  const auto saving = since_saving(member, idle_time(member).value_or(0));
  if (saving && *saving < member.snapshot->stall_after) return true;
  return leader != nullptr && leader->activity && leader->activity->idle &&
         *leader->activity->idle < member.snapshot->stall_after;
}

}  // namespace ddpdiag
