#include "analyzers/progress/recoveries.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/pytorch.h"
#include "analyzers/model/words.h"
#include "analyzers/program/error_handlers.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/idle_time.h"
#include "analyzers/progress/thread_states.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

// For what could happen, though nothing shows that the program means it to.
constexpr Seconds benefit_of_doubt = 60;

// Otherwise PyTorch's watchdog ends the process at any error.
bool lets_nccl_errors_through(const Process& process) {
  const auto is_set_to = [&](const std::string& name, std::string_view value) {
    return variable_of(process, "TORCH_" + name) == value || variable_of(process, name) == value;
  };
  return is_set_to("NCCL_BLOCKING_WAIT", "1") || is_set_to("NCCL_ASYNC_ERROR_HANDLING", "0") ||
         is_set_to("NCCL_ASYNC_ERROR_HANDLING", "2");
}

// Libraries whose threads abort groups.
bool is_fault_tolerance(const Thread& thread) {
  return find_frame(thread.python, "/torchft/") != nullptr ||
         find_frame(thread.python, "/nvidia_resiliency_ext/") != nullptr;
}

bool is_aborting(const Thread& thread) {
  return find_frame(thread.python, "/distributed_c10d.py", "_abort_process_group") != nullptr ||
         (thread.wait && thread.wait->kind == WaitKind::close);
}

// It could abort a group without anyone's help. A thread that only another one can wake could not.
bool may_act_alone(const Member& member, const ThreadStatus& status) {
  const Thread& thread = *status.thread;
  if (status.signal) return true;
  if (is_autograd(thread)) return false;
  if (&thread == leading_thread(member))
    return status.blocked == nullptr && status.state == ThreadState::free &&
           !waits_for_own_process(thread);
  const bool beats = thread.wait && member.snapshot->taken_at - thread.wait->since < proof_after;
  return beats || (status.state == ThreadState::free && !waits_for_own_process(thread));
}

int bytes_of(DataType type) {
  using enum DataType;
  const auto is_among = [&](std::initializer_list<DataType> types) {
    return std::ranges::count(types, type) > 0;
  };
  if (type == complex128) return 16;
  if (is_among({int64, uint64, float64, complex64})) return 8;
  if (is_among({int32, uint32, float32})) return 4;
  return is_among({int16, float16, bfloat16}) ? 2 : 1;
}

// The backends move bytes, and do not compare types.
bool move_same_bytes(const Operation& one, const Operation& other) {
  return (is_transfer(one.kind) || (one.kind == other.kind && one.peer == other.peer)) &&
         one.count > 0 &&
         static_cast<double>(one.count) * bytes_of(one.type) ==
             static_cast<double>(other.count) * bytes_of(other.type);
}

class RecoveryFinder {
 public:
  RecoveryFinder(const Job& job, const WaitGraph& graph, const Proof* proof)
      : job_{job}, graph_{graph}, proof_{proof} {}

  std::vector<Recovery> find() && {
    const Member* last = nullptr;
    for (const WaitEdge& edge : graph_.edges) {
      const Member& member = *edge.member;
      if (member.is_gone() || member.is_imported() || member.process->ending) continue;
      add_errors(edge);
      if (std::exchange(last, &member) != &member) add_threads(member);
    }
    if (proof_ != nullptr) add_doubts(*proof_);
    std::stable_partition(found_.begin(), found_.end(),
                          [](const Recovery& one) { return one.is_set_up; });
    return std::move(found_);
  }

 private:
  void add(std::string words, std::optional<Seconds> due_in, bool is_set_up) {
    if (due_in.value_or(1) > 0 && (is_set_up || proof_ != nullptr))
      found_.push_back({std::move(words), due_in, is_set_up});
  }

  void add_doubt(const Member& member, std::string words, Seconds patience = benefit_of_doubt) {
    add(std::move(words), patience - idle_time(member).value_or(0), false);
  }

  ErrorHandlers& handlers_of(const Member& member) {
    return handlers_.try_emplace(member.snapshot, member.snapshot->sources).first->second;
  }

  std::optional<Frame> survivor_of(const WaitEdge& edge) {
    const Member& member = *edge.member;
    const Thread* thread = edge.blocked != nullptr ? edge.blocked->thread : nullptr;
    if (thread == nullptr || is_autograd(*thread)) thread = leading_thread(member);
    const bool is_read = thread != nullptr && !thread->python.empty();
    return handlers_of(member).survivor_of(is_read ? thread->python : edge.site());
  }

  // A timeout, or a peer's error.
  void add_errors(const WaitEdge& edge) {
    const Member& member = *edge.member;
    const bool is_nccl = edge.group != nullptr && edge.group->backend == "nccl";
    const Wait* wait = edge.blocked != nullptr ? &edge.blocked->wait : nullptr;
    const bool is_timed_wait = wait != nullptr && wait->timed;
    const bool is_raised = !is_nccl || is_timed_wait || lets_nccl_errors_through(*member.process);
    const std::optional<Frame> survivor = is_raised ? survivor_of(edge) : std::nullopt;
    const std::string catches =
        survivor ? fmt::format(", and catches errors at {}", short_place(*survivor)) : "";
    if (is_timed_wait || (edge.call != nullptr && edge.call->timed)) {
      const Seconds timeout = is_timed_wait ? wait->timeout : edge.end->communicator->timeout;
      add(fmt::format("rank {} has set a timeout{}{}", member.rank,
                      timeout > 0 ? " of " + duration_text(timeout) : "", catches),
          time_left_of(member, timeout, is_timed_wait ? wait->since : 0), survivor.has_value());
    } else if (survivor && edge.group != nullptr) {
      // The group's timeout may be longer than the default, so the time is not known after that.
      auto left = time_left_of(member, default_timeout(edge.group->backend));
      if (left <= 0) left.reset();
      add(fmt::format("rank {} catches errors at {}, as from a timeout or a peer's end",
                      member.rank, short_place(*survivor)),
          left, left.has_value());
    }
    if (edge.call != nullptr && edge.blocked != nullptr && !is_aborting(*edge.blocked->thread) &&
        edge.end->communicator->state == CommunicatorState::closed)
      add_doubt(member,
                fmt::format("rank {} has just closed the group that it waits in", member.rank));
  }

  void add_threads(const Member& member) {
    const Thread* leader = leading_thread(member);
    std::optional<Frame> abort =
        leader != nullptr ? handlers_of(member).abort_near(leader->python) : std::nullopt;
    for (const ThreadStatus& status : thread_states(member)) {
      const Thread& thread = *status.thread;
      const bool is_at_it = &thread != leader && is_aborting(thread);
      if (!is_at_it && !may_act_alone(member, status)) continue;
      const std::string& own = thread.python_name.empty() ? thread.name : thread.python_name;
      const std::string name = own.empty()
                                   ? fmt::format("thread {} of rank {}", thread.tid, member.rank)
                                   : fmt::format("thread \"{}\" of rank {}", own, member.rank);
      if (!abort) abort = handlers_of(member).abort_near(thread.python);
      if (is_at_it || is_fault_tolerance(thread)) {
        add(name + " may abort the group", std::nullopt, true);
      } else if (abort && !thread.python.empty()) {
        add(fmt::format("{} may come to the abort at {}", name, short_place(*abort)), std::nullopt,
            true);
      } else if (&thread != leader || is_asleep(thread)) {  // A host that waits for its GPU spins.
        add_doubt(member, name + " could abort the group");
      }
    }
    if (const std::string_view unseen = unseen_threads(member); !unseen.empty())
      add_doubt(member,
                fmt::format("rank {} could abort the group, since {}", member.rank, unseen));
  }

  // The claims that rest on more than was recorded.
  void add_doubts(const Proof& proof) {
    for (const StuckThread& claim : proof.threads) {
      const Member& member = *job_.member(claim.rank);
      const auto& threads = member.process->threads;
      if (claim.state == ThreadState::in_call &&
          !std::ranges::find(threads, claim.tid, &Thread::tid)->wait)
        add_doubt(member, fmt::format("only a stack shows that rank {} waits", claim.rank));
    }
    std::set<const Group*> groups;
    for (const StuckCall& claim : proof.calls) {
      if (claim.reason != StuckCall::Reason::mismatch) continue;
      const auto own = job_.call(claim.rank, claim.call);
      const auto theirs = job_.call(claim.peer, claim.peer_call);
      if (own && theirs && !routes_differ(*own->call, *theirs->call) &&
          groups.insert(own->group).second)
        add_mismatch(*own, *theirs->call);
    }
  }

  // A collective cannot finish before its last member has come, whether or not the others agree.
  void add_mismatch(const PlacedCall& own, const Call& theirs) {
    const bool is_alike = move_same_bytes(own.call->op, theirs.op);
    if (!is_alike && own.group->backend != "nccl") return;
    const RankSet none;
    for (const Rank rank : is_transfer(theirs.op.kind) ? none : own.group->members) {
      const GroupEndpoint* end = own.group->end_of(rank);
      const Member* member = job_.member(rank);
      const bool has_come = end != nullptr && end->communicator->collective_count >= own.call->seq;
      if (has_come || (member != nullptr && !can_act(*member, thread_states(*member)))) continue;
      return add(fmt::format("the calls that disagree may finish once rank {} makes its own", rank),
                 std::nullopt, false);
    }
    if (is_alike)
      add_doubt(*own.end->member, "the calls that disagree move as many bytes, and may finish");
  }

  const Job& job_;
  const WaitGraph& graph_;
  const Proof* proof_;
  std::map<const Snapshot*, ErrorHandlers> handlers_;
  std::vector<Recovery> found_;
};

}  // namespace

std::vector<Recovery> recoveries_of(const Job& job, const WaitGraph& graph, const Proof* proof) {
  return RecoveryFinder{job, graph, proof}.find();
}

}  // namespace ddpdiag
