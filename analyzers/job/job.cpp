#include "analyzers/job/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analyzers/model/words.h"

namespace ddpdiag {

bool has_history(const Trace& trace) {
  return trace.source == TraceSource::shim ||
         std::ranges::any_of(trace.communicators,
                             [](const auto& one) { return one.collective_count > 0; });
}

bool Member::is_stopped() const {
  const RunState state = process->state;
  return state == RunState::stopped || state == RunState::traced || state == RunState::frozen;
}

bool Member::is_imported() const {
  return process->threads.empty() && !process->idle && process->trace.source != TraceSource::shim &&
         (process->state == RunState::unknown || is_gone());
}

bool Member::ended_badly() const {
  if (was_dismissed) return false;
  if (!process->ending) return is_gone();
  const Ending& ending = *process->ending;
  return ending.signal || ending.exit_code != 0;
}

const Thread* Member::main_thread() const {
  const auto found = std::ranges::find(process->threads, process->pid, &Thread::tid);
  if (found != process->threads.end()) return &*found;
  return process->threads.empty() ? nullptr : &process->threads.front();
}

const Communicator* Member::world() const {
  const auto& all = trace().communicators;
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [](const auto& c) { return c.is_world; });
  if (found != all.rend()) return &*found;
  const auto first = std::ranges::find_if(all, [](const auto& c) { return c.venue.has_value(); });
  return first == all.end() ? nullptr : &*first;
}

bool Member::holds(const Communicator& end) const {
  return !end.is_world || end.group_rank < 0 || end.group_rank == own_rank || end.venue;
}

const Call* GroupEndpoint::collective(std::uint64_t seq) const {
  const auto& calls = communicator->collectives;
  const auto found = std::ranges::lower_bound(calls, seq, {}, &Call::seq);
  return found != calls.end() && found->seq == seq ? &*found : nullptr;
}

const GroupEndpoint* Group::end_of(Rank rank) const {
  const auto found = std::ranges::lower_bound(ends, rank, {}, &GroupEndpoint::rank);
  return found != ends.end() && found->rank() == rank ? &*found : nullptr;
}

Rank Group::rank_at(int group_rank) const {
  return group_rank >= 0 && group_rank < std::ssize(by_group_rank) ? by_group_rank[group_rank] : -1;
}

std::string Group::label() const {
  const std::string own = name_of(*ends.front().communicator);
  return has_namesake ? fmt::format("{} of {}", own, members.text()) : own;
}

std::string Group::title() const {
  return fmt::format("{} ({})", name_of(*ends.front().communicator), members.text());
}

const Member* Job::member(Rank rank) const {
  const auto found = std::ranges::lower_bound(members, rank, {}, &Member::rank);
  return found != members.end() && found->rank == rank ? &*found : nullptr;
}

std::optional<PlacedCall> Job::call(Rank rank, std::uint64_t order) const {
  for (const Group& group : groups) {
    const GroupEndpoint* end = group.end_of(rank);
    if (end == nullptr) continue;
    for (const auto* calls : {&end->communicator->collectives, &end->communicator->transfers}) {
      const auto found = std::ranges::find(*calls, order, &Call::order);
      if (found != calls->end()) return PlacedCall{&group, end, &*found};
    }
  }
  return std::nullopt;
}

RankSet Job::ranks() const {
  RankSet all;
  for (const Member& seen : members) all.insert(seen.rank);
  return all;
}

RankSet Job::unseen_ranks() const {
  RankSet unseen;
  for (Rank rank = 0; rank < world_size; ++rank) {
    if (member(rank) == nullptr) unseen.insert(rank);
  }
  return unseen;
}

bool Job::spans_hosts() const {
  return std::ranges::any_of(
      members, [&](const Member& one) { return one.host() != members.front().host(); });
}

const Process* find_process(const Snapshot& snapshot, int pid) {
  const auto& all = snapshot.processes;
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [&](const auto& p) { return p.pid == pid; });
  return pid <= 0 || found == all.rend() ? nullptr : &*found;
}

std::string variable_of(const Process& process, const std::string& name) {
  const auto found = process.environment.find(name);
  return found == process.environment.end() ? "" : found->second;
}

bool share_variable(const Process& one, const Process& other, const std::string& name) {
  const std::string value = variable_of(one, name);
  return !value.empty() && value == variable_of(other, name);
}

std::optional<int> small_number(std::string_view text) {
  constexpr int limit = 1 << 20;
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < 0 || value > limit) {
    return std::nullopt;
  }
  return value;
}

}  // namespace ddpdiag
