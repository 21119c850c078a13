#include "tool/report/text_details.h"

#include <fmt/core.h>

#include <map>

#include "analyzers/libraries/model_words.h"
#include "analyzers/progress/wait_chain.h"
#include "tool/report/escape.h"

namespace ddpdiag {
namespace {

std::string frame_line(const Frame& frame) {
  std::string line =
      fmt::format("{}  {}", frame.function.empty() ? "??" : frame.function, frame.file);
  if (frame.line > 0) line += fmt::format(":{}", frame.line);
  for (const auto& [name, value] : frame.locals) {
    if (name.find("rank") == std::string::npos) line += fmt::format("  {}={}", name, value);
  }
  return fmt::format("    {} {}\n", is_user_frame(frame) ? '>' : ' ', printable(line));
}

std::string heading_of(const Process& process, const Thread& thread) {
  std::string heading = thread.tid == process.pid ? "main thread" : "thread " + thread.name;
  if (thread.model_place) heading += ", in " + model_place_text(*thread.model_place);
  return fmt::format("  {}{}\n", printable(heading), thread.holds_gil ? ", holding the GIL" : "");
}

// Threads that run no Python and never communicate are the libraries' pools.
std::string stacks_of(const Process& process) {
  std::string text;
  for (const Thread& thread : process.threads) {
    const Stack& stack = thread.native.empty() ? thread.python : thread.native;
    const bool is_main = thread.tid == process.pid;
    if (stack.empty() || (thread.python.empty() && !thread.wait && !is_main)) continue;
    text += heading_of(process, thread);
    for (const Frame& frame : stack) text += frame_line(frame);
  }
  return text;
}

}  // namespace

std::vector<AwaitedStack> awaited_stacks(const JobDiagnosis& job) {
  constexpr std::size_t most = 8;
  RankSet culprits;
  for (const Finding& finding : job.findings) culprits.insert(finding.culprits);
  std::vector<AwaitedStack> found;
  for (const auto& [rank, snapshot, process] : job.ranks) {
    if (!culprits.contains(rank) || found.size() >= most) continue;
    Member member{.rank = rank, .snapshot = snapshot, .process = process};
    for (const Process& other : snapshot->processes) member.descendants.push_back(&other);
    for (const Link& link : follow_wait_chain(member)) {
      if (link.role.empty() || link.thread == nullptr) continue;
      const Stack& all = link.thread->native.empty() ? link.thread->python : link.thread->native;
      if (!all.empty()) found.push_back({rank, link.role, split_at_fork(all).own});
    }
  }
  return found;
}

std::string render_details(const JobDiagnosis& job) {
  std::string text = job.waits.empty() ? "" : "\nWaits\n";
  for (const ReportedWait& edge : job.waits) {
    text += fmt::format("  {} in {}{}\n", edge.waiters.text(), printable(edge.what),
                        edge.awaited.empty() ? "" : ", for " + edge.awaited.text());
  }
  for (const auto& [rank, role, stack] : awaited_stacks(job)) {
    text += fmt::format("\nStack of {}, which rank {} waits for, innermost frame first\n",
                        printable(role), rank);
    for (const Frame& frame : stack) text += frame_line(frame);
  }
  std::map<std::string, RankSet> ranks_by_stacks;
  for (const RankProcess& rank : job.ranks)
    ranks_by_stacks[stacks_of(*rank.process)].insert(rank.rank);
  std::map<Rank, std::string> in_rank_order;
  for (const auto& [stacks, ranks] : ranks_by_stacks) {
    if (!stacks.empty())
      in_rank_order[ranks.front()] =
          fmt::format("\nStacks of {}, innermost frame first\n{}", ranks.text(), stacks);
  }
  for (const auto& [rank, section] : in_rank_order) text += section;
  return text;
}

}  // namespace ddpdiag
