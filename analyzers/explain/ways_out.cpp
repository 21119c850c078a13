#include "analyzers/explain/ways_out.h"

#include <algorithm>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/progress/thread_states.h"

namespace ddpdiag {
namespace {

// `thread "saver" (4243) of rank 0, at train.py:12,`.
std::string name_thread(const Member& member, const Thread& thread) {
  const std::string& given = thread.python_name.empty() ? thread.name : thread.python_name;
  std::string name = thread.tid == member.process->pid ? "the main thread"
                     : given.empty()                   ? fmt::format("thread {}", thread.tid)
                                     : fmt::format("thread \"{}\" ({})", given, thread.tid);
  name += fmt::format(" of rank {}", member.rank);
  const Stack own = user_frames(thread.python);
  if (!own.empty()) return fmt::format("{}, at {},", name, short_place(own.front()));
  if (!thread.python.empty())
    return fmt::format("{}, in {},", name, short_place(thread.python.front()));
  if (!thread.entry) return name;
  const std::string& library = thread.entry->file;
  return fmt::format("{}, started in {},", name, library.substr(library.rfind('/') + 1));
}

std::string way_out(const Member& member, const ThreadStatus& status) {
  const std::string name = name_thread(member, *status.thread);
  if (status.signal && member.process->hides_handlers)
    return name + " may have a signal handler, which this kernel shows only under `ddpdiag run`";
  if (status.signal)
    return fmt::format("{} has a handler for {}", name, signal_name(*status.signal));
  if (status.blocked == nullptr) return name + " could still make a call";
  if (status.blocked->doubt == Doubt::timeout)
    return name + " waits with a timeout, which it may handle";
  if (status.blocked->doubt == Doubt::inferred)
    return name + " only seems to wait, going by its stack";
  const std::string& function = status.blocked->wait.detail;
  return fmt::format("{} is in {}, which need not wait for other ranks", name,
                     function.empty() ? "a function" : function);
}

void add_ways_out_of(const Member& member, const WaitEdge& edge, std::vector<std::string>& ways) {
  if (edge.call != nullptr && may_time_out(*edge.end, *edge.call)) {
    ways.push_back(
        fmt::format("the call of rank {} has a short timeout, which it may handle", member.rank));
  } else if (edge.call != nullptr && edge.call->launch.ticket != 0 &&
             may_finish_alone(*edge.end->communicator, *edge.call)) {
    ways.push_back(fmt::format("NCCL may have buffered the {} of rank {}",
                               name_of(edge.call->op.kind), member.rank));
  } else if (const std::string_view unseen = unseen_threads(member); !unseen.empty()) {
    ways.push_back(fmt::format("rank {} may act, since {}", member.rank, unseen));
  } else {
    for (const ThreadStatus& status : thread_states(member)) {
      if (status.state == ThreadState::free) ways.push_back(way_out(member, status));
    }
  }
}

constexpr std::size_t max_ways = 3;

std::string first_few(const std::vector<std::string>& ways) {
  std::string words = ways.front();
  for (std::size_t index = 1; index < std::min(ways.size(), max_ways); ++index)
    words += "; " + ways[index];
  return words + (ways.size() > max_ways ? "; and more." : ".");
}

void add_recoveries(Finding& finding, const std::vector<Recovery>& recoveries) {
  std::vector<std::string> ways;
  for (const Recovery& recovery : recoveries) {
    if (ways.size() <= max_ways && std::ranges::count(ways, recovery.words) == 0)
      ways.push_back(recovery.words);
  }
  if (!ways.empty()) finding.evidence.push_back("The job may yet recover: " + first_few(ways));
}

}  // namespace

void add_ways_out(Finding& finding, const JobFacts& facts) {
  const Condition& condition = facts.condition;
  add_recoveries(finding, condition.recoveries);
  if (condition.verdict != Verdict::stalled) return;
  if (condition.may_be_idle && facts.graph.edges.empty()) {
    finding.evidence.emplace_back(
        "The job may only be idle, waiting for its next request. For a server, use "
        "`--allow-idle`.");
  }
  if (!condition.likely_deadlock) return;
  std::vector<std::string> ways;
  const WaitGraph& graph = facts.graph;
  for (const WaitEdge& edge : graph.edges) {
    const Rank rank = edge.member->rank;
    if (ways.size() <= max_ways && &edge == graph.edge_of(rank) &&
        (edge.mismatch || graph.cycle.contains(rank)))
      add_ways_out_of(*edge.member, edge, ways);
  }
  if (!ways.empty()) finding.evidence.push_back("It is not a proven deadlock: " + first_few(ways));
}

}  // namespace ddpdiag
