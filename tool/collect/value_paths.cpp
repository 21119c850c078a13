#include "tool/collect/value_paths.h"

#include <algorithm>
#include <set>

namespace ddpdiag {
namespace {

void add_path(const Stack& stack, std::size_t most, std::vector<CallPath>& paths) {
  if (paths.size() >= most) return;
  CallPath path = call_path_of(stack);
  const auto is_same = [&](const CallPath& other) {
    return std::ranges::equal(path, other, is_same_line);
  };
  if (!path.empty() && std::ranges::none_of(paths, is_same)) paths.push_back(std::move(path));
}

}  // namespace

void add_present_paths(const Process& process, std::vector<CallPath>& paths) {
  constexpr std::size_t most = 32;
  for (const Communicator& end : process.trace.communicators) {
    for (const auto* calls : {&end.collectives, &end.transfers}) {
      const auto first = std::ranges::find_if(
          *calls, [](const Call& call) { return call.state != CallState::finished; });
      if (first != calls->end()) add_path(process.trace.site(first->site), most, paths);
    }
  }
  if (process.trace.communicators.empty() && !process.environment.contains("RANK")) return;
  for (const Thread& thread : process.threads) add_path(thread.python, most, paths);
}

void add_recent_paths(const Process& process, std::vector<CallPath>& paths) {
  constexpr std::size_t most = 64;
  constexpr std::size_t max_calls = 1024;
  std::set<SiteId> seen;
  for (const Communicator& end : process.trace.communicators) {
    for (const auto* calls : {&end.collectives, &end.transfers}) {
      for (std::size_t age = 0; age < std::min(calls->size(), max_calls); ++age) {
        const SiteId site = (*calls)[calls->size() - 1 - age].site;
        if (seen.insert(site).second) add_path(process.trace.site(site), most, paths);
      }
    }
  }
}

}  // namespace ddpdiag
