#include "tool/report/recurrence.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace ddpdiag {
namespace {

struct Trials {
  std::vector<double> chances;
  std::vector<const PastRun*> blamed_in;

  void add(const PastRun& run, double chance, bool is_blamed) {
    if (chance >= 1) return;  // Nothing else could have been blamed.
    chances.push_back(chance);
    if (is_blamed) blamed_in.push_back(&run);
  }
};

double chance_of_at_least(std::size_t count, std::span<const double> chances) {
  // By the number of hits so far. The last place is for `count` or more.
  std::vector<double> odds(count + 1);
  odds[0] = 1;
  for (const double chance : chances) {
    for (std::size_t hits = count; hits-- > 0;) {
      odds[hits + 1] += odds[hits] * chance;
      odds[hits] *= 1 - chance;
    }
  }
  return odds[count];
}

bool blames(const PastRun& run, const std::string& host) {
  return std::ranges::count(run.blamed_hosts, host) > 0;
}

// A job on one host has no other to blame, so such runs are compared with each other. They may be
// of any program, and so count against their host only on evidence.
void add_single_host_trials(std::span<const PastRun> runs, std::map<std::string, Trials>& hosts) {
  const auto is_single = [](const PastRun& run) { return run.ranks_by_host.size() == 1; };
  const auto is_bad = [&](const PastRun& run) { return is_single(run) && !run.bad_hosts.empty(); };
  const auto bad = static_cast<double>(std::ranges::count_if(runs, is_bad));
  if (bad == 0) return;
  const double chance = bad / static_cast<double>(std::ranges::count_if(runs, is_single));
  for (const PastRun& run : runs) {
    if (is_single(run)) hosts[run.ranks_by_host.begin()->first].add(run, chance, is_bad(run));
  }
}

std::map<std::string, Trials> trials_of_hosts(std::span<const PastRun> runs) {
  std::map<std::string, Trials> hosts;
  for (const PastRun& run : runs) {
    if (run.blamed_hosts.empty()) continue;
    for (const auto& [host, ranks] : run.ranks_by_host) {
      // A host with more than its share of the ranks has more of their faults.
      const double share = std::max(1.0 / static_cast<double>(run.ranks_by_host.size()),
                                    static_cast<double>(ranks) / std::max(run.world_size, 1));
      hosts[host].add(run, share * static_cast<double>(run.blamed_hosts.size()), blames(run, host));
    }
  }
  add_single_host_trials(runs, hosts);
  return hosts;
}

// Reports name only the bad GPUs, so each GPU is taken to be in every run of its host.
Trials trials_of_gpu(std::span<const PastRun> runs, const std::string& host,
                     const std::string& pci_address) {
  Trials trials;
  for (const PastRun& run : runs) {
    if (run.bad_gpus.empty() || !run.ranks_by_host.contains(host)) continue;
    trials.add(run, static_cast<double>(run.bad_gpus.size()) / std::max(run.world_size, 1),
               std::ranges::any_of(run.bad_gpus, [&](const BadGpu& gpu) {
                 return gpu.host == host && gpu.pci_address == pci_address;
               }));
  }
  return trials;
}

// One for each rank, of the hosts that were in two runs that blame a GPU.
int count_tested_gpus(std::span<const PastRun> runs) {
  struct Use {
    int runs = 0;
    int gpus = 1;
  };
  std::map<std::string_view, Use> uses;
  for (const PastRun& run : runs) {
    if (run.bad_gpus.empty()) continue;
    for (const auto& [host, ranks] : run.ranks_by_host)
      uses[host] = {uses[host].runs + 1, std::max(uses[host].gpus, ranks)};
  }
  int count = 0;
  for (const auto& [host, use] : uses) count += use.runs > 1 ? use.gpus : 0;
  return count;
}

Recurrence judge_trials(const std::string& host, const Trials& trials, double tested) {
  Recurrence result{.host = host,
                    .blamed = static_cast<int>(trials.blamed_in.size()),
                    .trials = static_cast<int>(trials.chances.size()),
                    .expected = std::accumulate(trials.chances.begin(), trials.chances.end(), 0.0)};
  if (result.blamed < 2) return result;
  result.p_value = tested * chance_of_at_least(trials.blamed_in.size(), trials.chances);
  const RankSet& first = trials.blamed_in.front()->culprits;
  if (std::ranges::all_of(trials.blamed_in, [&](const PastRun* run) {
        return run->bad_hosts.empty() && run->culprits == first;
      }))
    result.constant_ranks = first;
  return result;
}

// Rank 0 stalls in its checkpoint wherever it runs, and the scheduler mostly puts it on one host.
bool follows_the_rank(const Recurrence& recurrence, std::span<const PastRun> runs) {
  return !recurrence.constant_ranks.empty() && std::ranges::any_of(runs, [&](const PastRun& run) {
    return run.culprits == recurrence.constant_ranks && run.bad_hosts.empty() &&
           !run.blamed_hosts.empty() && !blames(run, recurrence.host);
  });
}

}  // namespace

std::vector<Recurrence> find_recurrences(std::span<const PastRun> runs) {
  std::vector<Recurrence> found;
  const std::map<std::string, Trials> hosts = trials_of_hosts(runs);
  const auto tested_hosts = static_cast<double>(
      std::ranges::count_if(hosts, [](const auto& one) { return one.second.chances.size() > 1; }));
  found.reserve(hosts.size());
  for (const auto& [host, trials] : hosts)
    found.push_back(judge_trials(host, trials, tested_hosts));

  std::set<std::pair<std::string, std::string>> gpus;
  for (const PastRun& run : runs) {
    for (const BadGpu& gpu : run.bad_gpus) gpus.emplace(gpu.host, gpu.pci_address);
  }
  const int tested_gpus = count_tested_gpus(runs);
  for (const auto& [host, address] : gpus) {
    found.push_back(judge_trials(host, trials_of_gpu(runs, host, address), tested_gpus));
    found.back().pci_address = address;
  }
  std::erase_if(found, [&](const Recurrence& one) {
    return one.p_value > recurrence_level || follows_the_rank(one, runs);
  });
  std::ranges::stable_sort(found, {}, &Recurrence::p_value);
  return found;
}

}  // namespace ddpdiag
