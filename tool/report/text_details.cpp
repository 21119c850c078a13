#include "tool/report/text_details.h"

#include <fmt/core.h>

#include <map>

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

// Threads that run no Python and never communicate are the libraries' pools.
std::string stacks_of(const Process& process) {
  std::string text;
  for (const Thread& thread : process.threads) {
    const Stack& stack = thread.native.empty() ? thread.python : thread.native;
    const bool is_main = thread.tid == process.pid;
    if (stack.empty() || (thread.python.empty() && !thread.wait && !is_main)) continue;
    text += fmt::format("  {}{}\n", is_main ? "main thread" : "thread " + printable(thread.name),
                        thread.holds_gil ? ", holding the GIL" : "");
    for (const Frame& frame : stack) text += frame_line(frame);
  }
  return text;
}

}  // namespace

std::string render_details(const JobDiagnosis& job) {
  std::string text = job.waits.empty() ? "" : "\nWaits\n";
  for (const ReportedWait& edge : job.waits) {
    text += fmt::format("  {} in {}{}\n", edge.waiters.text(), printable(edge.what),
                        edge.awaited.empty() ? "" : ", for " + edge.awaited.text());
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
