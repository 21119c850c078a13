// Two threads share a group, and ranks ran them in different orders.
#include <algorithm>

#include "analyzers/explain/split_finding.h"

namespace ddpdiag {
namespace {

std::string name_thread(const std::string& role) {
  return role.empty() ? "the main thread" : fmt::format("the thread running {}()", role);
}

// A thread that only one rank has makes an extra call, not a race.
bool has_thread(const Side& side, const std::string& role) {
  const auto is_it = [&](const Stack& stack) {
    return !stack.empty() && thread_role(stack) == role;
  };
  return std::ranges::any_of(side.trace().sites, is_it) ||
         std::ranges::any_of(side.member->process->threads, is_it, &Thread::python);
}

}  // namespace

Explanation thread_race(const Situation& situation) {
  if (!situation.split || situation.split->seq == 0) return std::nullopt;
  const Side& odd = situation.split->odd();
  const Side& usual = situation.split->usual();
  if (odd.site().empty() || usual.site().empty()) return std::nullopt;
  const std::string odd_role = thread_role(odd.site());
  const std::string usual_role = thread_role(usual.site());
  if (odd_role == usual_role || !has_thread(odd, usual_role) || !has_thread(usual, odd_role))
    return std::nullopt;

  Finding finding = split_finding(Cause::thread_race, situation, nullptr);
  finding.summary = fmt::format("two threads use {}: {} came first on {}, {} on {}.",
                                odd.group->label(), name_thread(odd_role), odd.ranks.text(),
                                name_thread(usual_role), usual.ranks.text());
  finding.fix =
      "make all collectives from one thread. Or give each thread a group of its own "
      "(`dist.new_group()`), and with NCCL make their calls in one order on every rank.";
  return finding;
}

}  // namespace ddpdiag
