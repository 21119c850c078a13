#include "tool/collect/collector.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <mutex>
#include <set>

#include "analyzers/progress/endless_sleep.h"
#include "tool/collect/history.h"
#include "tool/collect/machine/machine_reader.h"
#include "tool/collect/masters.h"
#include "tool/collect/memory/live_target.h"
#include "tool/collect/proc/kernel_log.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/collect/readers.h"
#include "tool/collect/ring_merge.h"
#include "tool/collect/system_call.h"
#include "tool/system/clock.h"
#include "tool/system/parallel.h"

namespace ddpdiag {
namespace {

// What lasts from one snapshot to the next.
struct Knowledge : Readers {
  std::map<ProcessKey, ProcessHistory> histories;
  OuterIds outer_ids;
  OomCounters oom;
  std::set<std::uint64_t> unowned_sockets;  // Listeners whose holder was searched for in vain.
  Cgroups own_cgroups = cgroups_of(getpid());
  std::uint64_t own_namespace = namespace_of(getpid(), "pid");
  TcpTables tcp_tables;
  KernelLog kernel_log;
  Resolver resolver;
  std::optional<MachineReader> machine;
  std::optional<Sampler> sampler;
};

bool sleeps(const Thread& thread) {
  return thread.state != RunState::running && thread.state != RunState::gone;
}

// The taking of one snapshot.
class Round {
 public:
  Round(Knowledge& known, const CollectRequest& request) : known_{known}, request_{request} {}

  Snapshot take() {
    known_.oom.advance();
    // Rings come last: a process that is seen gone has then written all that it ever will.
    in_parallel(
        request_.pids.size(), [&](std::size_t at) { add_live(request_.pids[at]); },
        request_.threads);
    add_vanished();
    add_rings();
    for_each_process(&Round::read_inside);
    // Before the bystanders are added: they are no part of the job.
    if (request_.native_stacks) for_each_process(&Round::add_native_stacks);
    if (!request_.is_glance) {
      add_nccl_state();
      add_values();
      add_bystanders();
    }
    remember();
    return assemble();
  }

 private:
  void for_each_process(void (Round::*read)(const ProcessKey&, Process&)) {
    std::vector<std::pair<const ProcessKey, Process>*> all;
    for (auto& entry : processes_) all.push_back(&entry);
    in_parallel(
        all.size(), [&](std::size_t at) { (this->*read)(all[at]->first, all[at]->second); },
        request_.threads);
  }

  ProcessHistory& history_of(const ProcessKey& key, const Cgroups& cgroups) {
    const auto [entry, added] = known_.histories.try_emplace(key);
    if (added || entry->second.cgroups != cgroups) {
      entry->second.cgroups = cgroups;
      entry->second.oom_kills_at_first = known_.oom.before(cgroups);
    }
    return entry->second;
  }

  // Returns its key if it is new in this snapshot.
  std::optional<ProcessKey> add_live(int pid) {
    const auto stat = read_process_stat(pid);
    if (!stat) return std::nullopt;
    const ProcessKey key{pid, stat->start_ticks};
    std::unique_lock lock{mutex_};
    if (!present_parents_.try_emplace(key, stat->parent_pid).second || processes_.contains(key))
      return std::nullopt;
    // A zombie has left its control groups.
    ProcessHistory& history = stat->alive() ? history_of(key, cgroups_of(pid)) : gone_history(key);
    lock.unlock();
    Process process = read_live_process(*stat, history.cgroups, history.cpu);
    if (stat->alive() && !request_.is_glance) {
      process.sockets = files_.sockets(pid);
      process.gpu_files = files_.gpu_files(pid);
    }
    const Process& last = history.last;
    if (last.pid == 0) {
      process.orphan = looks_adopted(*stat);
    } else if (!stat->alive()) {
      process = as_gone(last, process.ending);
    } else {
      process.orphan = last.orphan || last.parent_pid != process.parent_pid;
      process.parent_pid = last.parent_pid;
      // A dying process gives up its memory before it becomes a zombie.
      if (process.command.empty()) process.command = last.command;
      if (process.environment.empty()) process.environment = last.environment;
      if (process.directory.empty()) process.directory = last.directory;
    }
    lock.lock();
    learn_ids(process);
    processes_.emplace(key, std::move(process));
    return key;
  }

  // One that was never seen alive is taken to have been in our own control groups.
  ProcessHistory& gone_history(const ProcessKey& key) {
    const auto found = known_.histories.find(key);
    return found == known_.histories.end() ? history_of(key, known_.own_cgroups) : found->second;
  }

  static Process as_gone(Process last, const std::optional<Ending>& ending) {
    if (last.state != RunState::gone) last.ending = ending;
    last.state = RunState::gone;
    last.tracer_pid = last.thread_count = 0;
    last.python_stacks_read = false;
    last.gpu_files.clear();
    last.nccl.reset();
    return last;
  }

  void learn_ids(const Process& process) {
    const std::uint64_t space = namespace_of(process.pid, "pid");
    if (space == 0 || space == known_.own_namespace) return;
    for (const Thread& thread : process.threads) {
      known_.outer_ids[{space, inner_id(process.pid, thread.tid)}] = thread.tid;
    }
  }

  // Those that were seen before, and are gone now.
  void add_vanished() {
    for (const auto& [key, history] : known_.histories) {
      if (processes_.contains(key) || history.last.pid == 0) continue;
      const bool requested = std::count(request_.pids.begin(), request_.pids.end(), key.pid) != 0;
      if (!requested && history.last.trace.communicators.empty()) continue;
      if (!exists(key)) {
        processes_.emplace(key, as_gone(history.last, Ending{.time = monotonic_now()}));
      }
    }
  }

  static bool exists(const ProcessKey& key) {
    const auto stat = read_process_stat(key.pid);
    return stat && stat->start_ticks == key.start_ticks;
  }

  // A process of another PID namespace that nobody asked for is known by its start and inner pid.
  void find_foreign(const RecordedProcess& ring) {
    if (ring.pid_namespace == known_.own_namespace ||
        known_.outer_ids.contains({ring.pid_namespace, ring.process.pid})) {
      return;
    }
    if (!table_) table_ = read_process_table();
    for (const auto& [pid, stat] : *table_) {
      if (stat.start_ticks == ring.start_ticks && namespace_of(pid, "pid") == ring.pid_namespace) {
        add_live(pid);
      }
    }
  }

  void add_rings() {
    std::vector<RecordedProcess> rings;
    for (const std::string& folder : request_.ring_folders) {
      for (RecordedProcess& ring : read_rings(folder, gaps_)) rings.push_back(std::move(ring));
    }
    drop_replaced(rings);
    for (const RecordedProcess& ring : rings) find_foreign(ring);
    for (RecordedProcess& ring : rings) {
      translate_ids(ring, known_.outer_ids);
      add_ring(std::move(ring));
    }
  }

  void add_ring(RecordedProcess ring) {
    const ProcessKey key{ring.process.pid, ring.start_ticks};
    if (!processes_.contains(key) && exists(key)) add_live(key.pid);
    if (!processes_.contains(key)) {
      if (ring.replaced && ring.process.trace.communicators.empty()) return;
      Process gone = as_gone(gone_history(key).last, Ending{.time = monotonic_now()});
      gone.pid = key.pid;
      processes_.emplace(key, std::move(gone));
    }
    Process& process = processes_.at(key);
    if (present_parents_.contains(key)) process.parent_pid = present_parents_.at(key);
    merge_ring(process, std::move(ring.process));
    known_.native.resolve(process, ring.native_sites);
  }

  Target& target_of(const ProcessKey& key) {
    const std::scoped_lock lock{mutex_};
    return targets_.try_emplace(key, key.pid, processes_.at(key).parent_pid).first->second;
  }

  // What needs ptrace access.
  void read_inside(const ProcessKey& key, Process& process) {
    if (process.state == RunState::gone || request_.is_glance) return;
    Target& target = target_of(key);
    for (Thread& thread : process.threads) {
      if (sleeps(thread))
        thread.system_call = read_system_call(process, target, thread.tid, files_);
    }
    StackRereader rereader = known_.python.read(process, target);
    ProcessHistory& history = known_.histories.at(key);
    history.entries.fill(process, target);
    history.activity.add_look(process, monotonic_now());
    const std::scoped_lock lock{mutex_};
    rereaders_[key] = std::move(rereader);
  }

  void add_native_stacks(const ProcessKey& key, Process& process) {
    if (process.state == RunState::gone || key.pid == getpid()) return;
    const auto rereader = rereaders_.find(key);
    known_.native.read(process, target_of(key),
                       rereader == rereaders_.end() ? StackRereader{} : rereader->second);
  }

  void add_nccl_state() {
    for (auto& [key, process] : processes_) {
      if (process.state != RunState::gone)
        known_.nccl.read(process, target_of(key), known_.histories.at(key).nccl,
                         request_.native_stacks);
    }
  }

  void add_port_holders(const Process& process, std::set<int>& holders) {
    const int viewer = process.state == RunState::gone ? getpid() : process.pid;
    for (const Master& master : masters_named_by(process)) {
      addresses_[master.host] = known_.resolver.addresses(master.host, viewer);
      const TcpTable& table = files_.tcp_table(viewer);
      for (const auto& [inode, socket] : table) {
        if (!socket.listening || socket.local_port != master.port ||
            known_.unowned_sockets.contains(inode) ||
            !known_.resolver.is_local(master.host, viewer, table)) {
          continue;
        }
        const std::vector<int> found = files_.socket_holders(inode, OpenFiles::Search::host);
        if (found.empty()) known_.unowned_sockets.insert(inode);
        holders.insert(found.begin(), found.end());
      }
    }
  }

  // Processes outside the request that hold the master's port, or a file lock that is waited for.
  void add_bystanders() {
    std::set<int> pids;
    for (const auto& [key, process] : processes_) {
      add_port_holders(process, pids);
      for (const Thread& thread : process.threads) {
        if (thread.system_call && thread.system_call->resource == Resource::file_lock) {
          pids.insert(thread.system_call->holders.begin(), thread.system_call->holders.end());
        }
      }
    }
    for (const int pid : pids) {
      if (const auto key = add_live(pid)) read_inside(*key, processes_.at(*key));
    }
  }

  void add_values() {
    std::vector<Subject> subjects;
    for (auto& [key, process] : processes_) subjects.push_back({&process, &target_of(key)});
    known_.add_values(subjects);
  }

  void remember() {
    std::erase_if(known_.histories,
                  [&](const auto& entry) { return !processes_.contains(entry.first); });
    for (auto& [key, process] : processes_) {
      ProcessHistory& history = known_.histories.at(key);
      process.oom_kills = history.last.state == RunState::gone
                              ? history.last.oom_kills
                              : known_.oom.now(history.cgroups) - history.oom_kills_at_first;
      if (process.state == RunState::gone) {
        process.last_sleep = history.last_sleep;
      } else if (process.python_stacks_read && !process.ending && !process.sent_signal) {
        history.last_sleep = endless_sleep_of(process, began_at_);
      }
      Trace trace;
      if (process.trace.source == TraceSource::shim) std::swap(trace, process.trace);
      history.last = process;
      if (trace.source == TraceSource::shim) std::swap(trace, process.trace);
      history.last.threads.clear();
      history.last.values.clear();
      history.last.sockets.clear();
      history.last.gaps.clear();
    }
  }

  Snapshot assemble() {
    Snapshot snapshot{.host = this_host_name(),
                      .taken_at = monotonic_now(),
                      .unix_time = std::time(nullptr),
                      .addresses = std::move(addresses_),
                      .gaps = std::move(gaps_)};
    snapshot.damaged = tells_of_damaged_ring(snapshot.gaps);
    Seconds first_start = snapshot.taken_at;
    for (auto& [key, process] : processes_) {
      first_start = std::min(first_start, process.started_at);
      if (known_.sampler) {
        known_.sampler->follow(process, key.start_ticks);
        known_.sampler->add_profile(process, key.start_ticks);
      }
      known_.sources.add_lines(process, snapshot.sources);
      forget_old_starts(process.trace);
      snapshot.processes.push_back(std::move(process));
    }
    if (known_.machine) known_.machine->add_readings(snapshot, request_.native_stacks);
    snapshot.kernel_log = known_.kernel_log.lines_since(first_start);
    snapshot.addresses[snapshot.host] = known_.resolver.addresses(snapshot.host, getpid());
    std::erase_if(snapshot.addresses, [](const auto& entry) { return entry.second.empty(); });
    return snapshot;
  }

  Knowledge& known_;
  const CollectRequest& request_;
  Seconds began_at_ = monotonic_now();
  std::mutex mutex_;  // Of the maps here and in `known_`, while processes are read side by side.
  OpenFiles files_{known_.tcp_tables};
  std::optional<ProcessTable> table_;
  std::map<ProcessKey, Process> processes_;
  std::map<ProcessKey, int> present_parents_;
  std::map<ProcessKey, LiveTarget> targets_;
  std::map<ProcessKey, StackRereader> rereaders_;
  std::map<std::string, std::vector<std::string>> addresses_;
  std::vector<std::string> gaps_;
};

}  // namespace

struct Collector::Memory {
  Knowledge known;
};

Collector::Collector() : memory_{std::make_unique<Memory>()} {
  // The processes that `run` starts inherit our control groups, and may die before the first look.
  memory_->known.oom.now(memory_->known.own_cgroups);
}

Collector::~Collector() = default;

void Collector::start_sampling(SamplingRate rate, const CollectRequest& request) {
  // It forks, so it comes before the sampler's thread.
  memory_->known.machine.emplace();
  Sampler& sampler = memory_->known.sampler.emplace(rate);
  for (const std::string& folder : request.ring_folders) sampler.follow_rings(folder);
}

TcpTables& Collector::tcp_tables() { return memory_->known.tcp_tables; }

Snapshot Collector::take(const CollectRequest& request) {
  return Round{memory_->known, request}.take();
}

}  // namespace ddpdiag
