#include "tool/import/log/nccl_processes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tool/flight_recorder/recorder_trace.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

// Lines are lost where processes write over each other. The calls that are left then seem to
// differ, although every rank has destroyed the communicator or come to the same number.
void forget_gapped_calls(std::vector<NcclProcess>& processes) {
  struct Seen {
    std::set<std::uint64_t> counts;
    std::set<std::uint64_t> last_numbers;
    bool is_open = false;
  };
  std::map<std::string, Seen> by_name;
  for (NcclProcess& process : processes) {
    for (const Communicator& end : process.communicators) {
      Seen& seen = by_name[end.name];
      seen.counts.insert(end.collective_count);
      seen.last_numbers.insert(process.last_numbers[end.name]);
      seen.is_open |= end.state != CommunicatorState::closed;
    }
  }
  for (NcclProcess& process : processes) {
    for (Communicator& end : process.communicators) {
      const Seen& seen = by_name[end.name];
      const bool is_level = seen.last_numbers.size() == 1 && !seen.last_numbers.contains(0);
      if (seen.counts.size() == 1 || (seen.is_open && !is_level)) continue;
      end.collectives.clear();
      end.collective_count = *seen.counts.rbegin();
    }
  }
}

// Members are known when every one of them was seen. A call that some member has not made is the
// only kind that is known to be unfinished.
void relate_ends(ImportedJob& job) {
  std::map<std::string, std::vector<std::pair<Rank, Communicator*>>> by_name;
  for (auto& [rank, imported] : job.ranks) {
    for (Communicator& end : imported.process.trace.communicators) {
      by_name[end.name].emplace_back(rank, &end);
    }
  }
  for (auto& [name, ends] : by_name) {
    std::map<int, Rank> members;
    std::uint64_t made_by_all = UINT64_MAX;
    for (const auto& [rank, end] : ends) {
      members[end->group_rank] = rank;
      made_by_all = std::min(made_by_all, end->collective_count);
    }
    for (const auto& [rank, end] : ends) {
      if (!end->is_world && std::ssize(members) == end->size) {
        for (const auto& [group_rank, member] : members) end->members.push_back(member);
      }
      for (Call& call : end->collectives.edit()) {
        if (call.seq > made_by_all) call.state = CallState::pending;
      }
    }
  }
}

void add_rank(ImportedJob& job, Rank rank, NcclProcess process) {
  ImportedRank& imported = job.ranks[rank];
  imported.host = std::move(process.host);
  imported.process.pid = process.pid;
  imported.process.gpu = std::move(process.gpu);
  if (process.silent) return;
  Trace& trace = imported.process.trace;
  trace.source = TraceSource::log;
  trace.communicators = std::move(process.communicators);
  std::erase_if(trace.communicators,
                [](const Communicator& end) { return end.name.empty() && !end.is_world; });
}

}  // namespace

const Communicator* NcclProcess::world() const {
  const auto largest = std::ranges::max_element(communicators, {}, &Communicator::size);
  return largest == communicators.end() ? nullptr : &*largest;
}

std::vector<ImportedJob> jobs_of_nccl_processes(std::vector<NcclProcess> processes) {
  forget_gapped_calls(processes);
  std::vector<ImportedJob> jobs;
  std::map<std::pair<std::string, int>, std::size_t> by_world;
  for (NcclProcess& process : processes) {
    const Communicator* world = process.world();
    if (world == nullptr) continue;
    process.communicators[world - process.communicators.data()].is_world = true;
    const Rank rank = world->group_rank;
    std::size_t& index =
        by_world.try_emplace({world->name, world->size}, jobs.size()).first->second;
    if (index == jobs.size() || jobs[index].ranks.contains(rank)) {
      index = jobs.size();
      jobs.push_back({.world_size = world->size});
    }
    add_rank(jobs[index], rank, std::move(process));
  }
  for (ImportedJob& job : jobs) relate_ends(job);
  return jobs;
}

OpKind nccl_kind(std::string_view name) {
  std::string lower{name};
  for (char& c : lower) c = static_cast<char>(c | 0x20);
  return recorded_operation({.profiling_name = "nccl:" + lower}, {}).kind;
}

}  // namespace ddpdiag
