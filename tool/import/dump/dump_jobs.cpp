// Sorts dumps into jobs, and fills in what one dump lacks from the others of its job.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "tool/import/dump/dump.h"

namespace ddpdiag {
namespace {

// Hosts' clocks may disagree, so only a wide gap between two dumps' calls separates them. It must
// be wider still if the later one has wrapped, since its ranks may have run on without the other.
constexpr Seconds gap_before_a_start = 300;
constexpr Seconds gap_between_runs = 3600;

// Dumps that can come from one run.
struct Run {
  std::map<Rank, Dump> dumps;
  int world_size = 0;
  std::map<std::string, std::size_t> group_hashes;
  Seconds first_time = std::numeric_limits<Seconds>::max();
  Seconds last_time = 0;
  bool from_start = false;

  explicit Run(Dump dump) : world_size{dump.world_size}, from_start{dump.from_start} {
    group_hashes = std::move(dump.group_hashes);
    if (dump.last_time > 0) {
      first_time = dump.first_time;
      last_time = dump.last_time;
    }
    dumps.emplace(dump.rank, std::move(dump));
  }

  [[nodiscard]] bool began_after(const Run& other) const {
    return last_time > 0 && other.last_time > 0 &&
           first_time - other.last_time > (from_start ? gap_before_a_start : gap_between_runs);
  }

  [[nodiscard]] bool fits(const Run& other) const {
    const auto is_taken = [&](const auto& dump) { return dumps.contains(dump.first); };
    const auto differs = [&](const auto& group) {
      const auto own = group_hashes.find(group.first);
      return own != group_hashes.end() && own->second != group.second;
    };
    return std::none_of(other.dumps.begin(), other.dumps.end(), is_taken) &&
           std::none_of(other.group_hashes.begin(), other.group_hashes.end(), differs) &&
           !began_after(other) && !other.began_after(*this);
  }

  void absorb(Run other) {
    dumps.merge(other.dumps);
    group_hashes.merge(other.group_hashes);
    world_size = std::max(world_size, other.world_size);
    if (other.first_time < first_time) from_start = other.from_start;
    first_time = std::min(first_time, other.first_time);
    last_time = std::max(last_time, other.last_time);
  }
};

void place(std::vector<Run>& runs, Run run) {
  const auto home =
      std::find_if(runs.begin(), runs.end(), [&](const Run& other) { return other.fits(run); });
  if (home == runs.end()) {
    runs.push_back(std::move(run));
  } else {
    home->absorb(std::move(run));
  }
}

struct GroupUse {
  std::string backend;
  RankSet users;
  std::uint64_t last_finished = 0;
};

std::map<std::string, GroupUse> group_uses(const Run& run) {
  std::map<std::string, GroupUse> uses;
  for (const auto& [rank, dump] : run.dumps) {
    for (const Communicator& end : dump.trace.communicators) {
      if (end.backend.empty()) continue;
      GroupUse& use = uses[end.name];
      use.backend = end.backend;
      use.users.insert(rank);
      const auto call = std::find_if(end.collectives.rbegin(), end.collectives.rend(),
                                     [](const Call& c) { return c.state == CallState::finished; });
      if (call != end.collectives.rend())
        use.last_finished = std::max(use.last_finished, call->seq);
    }
  }
  return uses;
}

void complete_communicators(Dump& dump, const std::map<std::string, GroupUse>& uses,
                            ImportedJob& job) {
  auto& ends = dump.trace.communicators;
  std::erase_if(ends, [&](const Communicator& end) { return !uses.contains(end.name); });
  for (Communicator& end : ends) {
    const GroupUse& use = uses.at(end.name);
    if (end.backend.empty()) {
      end.backend = use.backend;
      // Its calls have left the buffer. What finished elsewhere, it must have made too.
      if (!dump.from_start) end.collective_count = use.last_finished;
    }
    if (end.size > 0) continue;
    if (end.is_world) {
      end.size = job.world_size;
    } else {
      end.members = std::vector(use.users.begin(), use.users.end());
      end.size = static_cast<int>(end.members.size());
      end.group_rank = static_cast<int>(
          std::lower_bound(use.users.begin(), use.users.end(), dump.rank) - use.users.begin());
      job.gaps.insert(
          "These dumps do not list the members of groups: only ranks that used a "
          "group are known to be in it.");
    }
  }
}

std::string missing_sentence(const Run& run, int world_size) {
  RankSet missing;
  for (Rank rank = 0; rank < world_size; ++rank) {
    if (!run.dumps.contains(rank)) missing.insert(rank);
  }
  if (missing.empty()) return "";
  return fmt::format("There is no dump of {} among the files like {}.", missing.text(),
                     run.dumps.begin()->second.series);
}

ImportedJob job_of(Run&& run) {
  ImportedJob job{.world_size = run.world_size, .taken_at = run.last_time};
  for (const auto& [rank, dump] : run.dumps) {
    job.world_size = std::max({job.world_size, rank + 1, dump.highest_member + 1});
  }
  if (run.world_size == 0) {
    job.gaps.insert(
        "These dumps do not state the world size: ranks above the highest one that "
        "they show would go unnoticed.");
  }
  if (std::string missing = missing_sentence(run, job.world_size); !missing.empty()) {
    job.gaps.insert(std::move(missing));
  }
  const auto uses = group_uses(run);
  if (uses.empty()) {
    job.gaps.insert(
        "The dumps hold no call. Set TORCH_FR_BUFFER_SIZE=2000 to turn the recorder on.");
  }
  bool has_sites = false;
  for (auto& [rank, dump] : run.dumps) {
    complete_communicators(dump, uses, job);
    has_sites |= dump.trace.sites.size() > 1;
    Process& process = job.ranks[rank].process;
    process.started_at = run.last_time > 0 ? run.first_time : 0;
    process.trace = std::move(dump.trace);
  }
  if (!has_sites && !uses.empty()) {
    job.gaps.insert("These dumps hold no stacks, so no line can be named. Pickle dumps have them.");
  }
  return job;
}

}  // namespace

std::vector<ImportedJob> jobs_of_dumps(std::vector<Dump> dumps) {
  // Files named alike are tried together first; then folders, which may each hold one host's.
  std::map<std::string, std::vector<Run>> by_series;
  for (Dump& dump : dumps) {
    std::vector<Run>& series = by_series[dump.series];
    place(series, Run{std::move(dump)});
  }
  std::vector<Run> runs;
  for (auto& [name, series] : by_series) {
    for (Run& run : series) place(runs, std::move(run));
  }
  std::stable_sort(runs.begin(), runs.end(),
                   [](const Run& a, const Run& b) { return a.last_time < b.last_time; });
  std::vector<ImportedJob> jobs;
  jobs.reserve(runs.size());
  for (Run& run : runs) jobs.push_back(job_of(std::move(run)));
  return jobs;
}

}  // namespace ddpdiag
