#include "analyzers/machine/clues.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/job/job.h"
#include "analyzers/libraries/kernel_messages.h"
#include "analyzers/libraries/xids.h"
#include "analyzers/machine/errors.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// A journal has "node3" where a launcher has "node3.cluster.example".
bool is_same_host(std::string_view one, std::string_view other) {
  if (one.size() > other.size()) std::swap(one, other);
  return one == other || (other.starts_with(one) && other[one.size()] == '.');
}

bool is_in_family(const RankProcess& rank, int pid) {
  constexpr int max_generations = 8;
  for (int generation = 0; pid > 0 && generation < max_generations; ++generation) {
    if (pid == rank.process->pid) return true;
    const Process* process = find_process(*rank.snapshot, pid);
    pid = process == nullptr ? 0 : process->parent_pid;
  }
  return false;
}

// NCCL joins the names of devices that it uses as one: "mlx5_0+mlx5_1".
bool sends_over(const Process& process, const std::string& port) {
  if (!process.nccl) return false;
  return std::ranges::any_of(process.nccl->ends, [&](const NcclEnd& end) {
    return std::ranges::any_of(end.links, [&](const NcclLink& link) {
      return holds('+' + link.interface + '+', '+' + port + '+');
    });
  });
}

bool uses(const RankProcess& rank, const Reading& reading) {
  const Part part = part_of(reading.sign);
  const std::string& gpu = rank.process->gpu;
  // Ranks often hold a context on the first GPU too, without working there.
  if (part == Part::gpu && !gpu.empty() && !reading.part.empty() && reading.sign != Sign::xid)
    return gpu == reading.part;
  if (part == Part::gpu && !gpu.empty() && gpu == reading.part) return true;
  if (part == Part::port && sends_over(*rank.process, reading.part)) return true;
  return std::ranges::any_of(reading.pids, [&](int pid) { return is_in_family(rank, pid); });
}

bool may_use_gpu(const RankProcess& rank, const Reading& reading) {
  const Process& process = *rank.process;
  if (!process.gpu.empty()) {
    const bool answers = std::ranges::any_of(rank.snapshot->readings, [&](const Reading& one) {
      return one.sign == Sign::gpu_use && one.part == process.gpu;
    });
    return reading.part.empty() && !answers;
  }
  return process.imported || process.trace.device_error || !process.gpu_files.empty() ||
         std::ranges::count(process.trace.communicators, "nccl", &Communicator::backend) > 0;
}

bool may_use(const RankProcess& rank, const Reading& reading) {
  const Part part = part_of(reading.sign);
  if (part == Part::gpu) return may_use_gpu(rank, reading);
  if (!reading.source.empty()) return true;
  // Most hosts have ports that were never in use.
  if (part == Part::port && reading.timing == Timing::unknown) return false;
  return reading.pids.empty();
}

class ClueList {
 public:
  explicit ClueList(const ClueSources& sources) : sources_{sources} {}

  // `ranks` are those that may be on that host.
  void add(Reading reading, const std::string& host, std::span<const RankProcess* const> ranks) {
    std::vector<const RankProcess*> tied;
    std::ranges::copy_if(ranks, std::back_inserter(tied),
                         [&](auto* one) { return uses(*one, reading); });
    const bool is_exact = !tied.empty();
    if (!is_exact) {
      std::ranges::copy_if(ranks, std::back_inserter(tied),
                           [&](auto* one) { return may_use(*one, reading); });
    }
    // A time zone may be what puts it at another time.
    if (reading.sign == Sign::xid && std::ranges::any_of(tied, [&](const RankProcess* one) {
          return std::ranges::count(reading.pids, one->process->pid) > 0;
        }))
      reading.timing = Timing::during_job;
    if (tied.empty() && (!ranks.empty() || !may_have_other_ranks_on(host))) return;
    std::vector<Rank> numbers(tied.size());
    std::ranges::transform(tied, numbers.begin(), &RankProcess::rank);
    clues_.push_back(
        {std::move(reading), name_for(host, tied), RankSet{std::move(numbers)}, is_exact});
  }

  [[nodiscard]] std::vector<const RankProcess*> ranks_that_may_be_on(std::string_view host) const {
    std::vector<const RankProcess*> named;
    std::vector<const RankProcess*> others;
    for (const RankProcess& rank : sources_.ranks) {
      const std::string& own = rank.snapshot->host;
      if (host.empty() || own.empty()) {
        others.push_back(&rank);
      } else if (is_same_host(own, host)) {
        named.push_back(&rank);
      }
    }
    return named.empty() ? others : named;
  }

  std::vector<Clue> take() { return std::move(clues_); }

 private:
  // A log may show only some of a job's hosts.
  [[nodiscard]] bool may_have_other_ranks_on(std::string_view host) const {
    if (sources_.ranks.empty() || host.empty()) return true;
    const auto& place = sources_.ranks.front().process->imported;
    return (place && place->world_size > std::ssize(sources_.ranks)) ||
           std::ranges::any_of(sources_.statements, [&](const Statement& one) {
             return is_same_host(one.host, host) || holds(one.text, host);
           });
  }

  // The job's own name for the host. Without one, the only host that it can be.
  static std::string name_for(const std::string& host, std::span<const RankProcess* const> ranks) {
    std::set<std::string_view> names;
    for (const RankProcess* rank : ranks) names.insert(rank->snapshot->host);
    if (names.size() > 1) names.erase("");
    return names.size() == 1 && !names.contains("") ? std::string{*names.begin()} : host;
  }

  const ClueSources& sources_;
  std::vector<Clue> clues_;
};

std::vector<Reading> readings_of(const Snapshot& snapshot) {
  std::vector<Reading> all;
  for (const std::string& line : snapshot.kernel_log) {
    if (std::optional<Reading> reading = read_gpu_message(line)) {
      reading->timing = Timing::during_job;
      all.push_back(std::move(*reading));
    }
  }
  all.insert(all.end(), snapshot.readings.begin(), snapshot.readings.end());
  return all;
}

// One fault brings on others. A GPU's first Xid tells, unless a worse one followed.
void keep_telling_xids(std::vector<Clue>& clues) {
  const auto gravity = [](const Clue& clue) {
    const Reading& xid = clue.reading;
    const XidKind kind = meaning_of_xid(xid).kind;
    return std::pair{xid.timing != Timing::other_time, kind == XidKind::hardware};
  };
  std::vector<Clue> kept;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (Clue& clue : clues) {
    if (clue.reading.sign == Sign::xid) {
      if (meaning_of_xid(clue.reading).kind == XidKind::harmless) continue;
      const auto [place, is_first] =
          places.try_emplace({clue.host, clue.reading.part}, kept.size());
      if (!is_first) {
        if (gravity(clue) > gravity(kept[place->second])) kept[place->second] = std::move(clue);
        continue;
      }
    }
    kept.push_back(std::move(clue));
  }
  clues = std::move(kept);
}

}  // namespace

Part part_of(Sign sign) {
  if (sign == Sign::other) return Part::none;
  if (sign <= Sign::xid) return Part::gpu;
  if (sign == Sign::switch_error || sign == Sign::host_failed) return Part::host;
  if (sign <= Sign::port_errors) return Part::port;
  return sign <= Sign::io_pressure ? Part::load : Part::storage;
}

bool is_machine_file(const Snapshot& snapshot) {
  return !snapshot.readings.empty() && !snapshot.readings.front().source.empty();
}

std::vector<Clue> find_clues(const ClueSources& sources) {
  ClueList list{sources};
  std::map<const Snapshot*, std::vector<const RankProcess*>> by_snapshot;
  for (const RankProcess& rank : sources.ranks) {
    if (!rank.snapshot->readings.empty() || !rank.snapshot->kernel_log.empty())
      by_snapshot[rank.snapshot].push_back(&rank);
  }
  for (const Snapshot& snapshot : sources.snapshots) {
    if (is_machine_file(snapshot))
      by_snapshot[&snapshot] = list.ranks_that_may_be_on(snapshot.host);
  }
  for (const auto& [snapshot, ranks] : by_snapshot) {
    for (Reading& reading : readings_of(*snapshot))
      list.add(std::move(reading), snapshot->host, ranks);
  }
  std::vector<Clue> clues = list.take();
  keep_telling_xids(clues);
  for (const Statement& statement : sources.statements) {
    if (std::optional<Clue> clue = statement.survived ? std::nullopt : clue_in(statement))
      clues.push_back(std::move(*clue));
  }
  return clues;
}

}  // namespace ddpdiag
