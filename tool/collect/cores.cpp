#include "tool/collect/cores.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <list>
#include <map>
#include <set>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/model/words.h"
#include "tool/collect/core_signal.h"
#include "tool/collect/native/thread_entry.h"
#include "tool/collect/proc/invocation.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/readers.h"
#include "tool/collect/system_call.h"

namespace ddpdiag {
namespace {

// Nobody can watch a core for longer, so a job that had made no call for this long is stalled.
constexpr Seconds stall_of_cores = 1;
constexpr std::size_t max_named_libraries = 5;

struct Core {
  Core(CoreFile file, LibraryFiles& libraries)
      : name{std::move(file.name)},
        is_dated{file.written_at.has_value()},
        is_cut_short{file.is_cut_short},
        target{std::move(file.file),
               file.written_at.value_or(static_cast<Seconds>(std::time(nullptr))), libraries} {}

  std::string name;
  bool is_dated;
  bool is_cut_short;
  CoreTarget target;
  std::string host;
  Process process;
};

// A core holds no host's name, but Slurm and containers put it in the environment.
std::string host_in(std::string_view environment) {
  constexpr std::size_t longest_name = 255;
  const auto entries = tokens(environment, {"\0", 1});
  for (const std::string_view key : {"SLURMD_NODENAME=", "HOSTNAME="}) {
    for (const std::string_view entry : entries) {
      if (entry.starts_with(key)) return std::string{entry.substr(key.size(), longest_name)};
    }
  }
  return "unknown-host";
}

// What /proc would have said.
void read_outside(Core& core) {
  CoreTarget& target = core.target;
  const CoreNotes& notes = target.notes();
  const CoreTarget::Invocation invocation = target.invocation();
  core.host = host_in(invocation.environment);
  Process& process = core.process = {.pid = notes.pid,
                                     .parent_pid = notes.parent_pid,
                                     .forked = notes.forked,
                                     .command = parse_command(invocation.command),
                                     .environment = parse_environment(invocation.environment),
                                     .state = RunState::sleeping};
  if (process.command.empty()) process.command = {notes.name};
  process.core = undo_handler(target);
  process.thread_count = static_cast<int>(notes.threads.size());
  for (const CoreThread& thread : notes.threads) process.threads.push_back({.tid = thread.tid});
  std::ranges::sort(process.threads, {}, [&](const Thread& thread) {
    return std::pair{thread.tid != process.pid, thread.tid};
  });
  for (Thread& thread : process.threads) {
    const SleepPoint point = target.at_rest(thread.tid).value_or(RestingThread{}).point;
    thread.system_call = system_call_at(process, target, point);
    thread.state = thread.system_call ? RunState::sleeping : RunState::running;
  }
}

using Host = std::map<int, Core*>;  // By pid.

// Ranks of two hosts may have one pid, where nothing else tells the hosts apart.
std::vector<Host> sort_by_host(std::list<Core>& cores) {
  std::map<std::string, std::vector<Host>> by_name;
  for (Core& core : cores) {
    const Environment& environment = core.process.environment;
    auto& alike = by_name[fmt::format("{} {} {}", variable(environment, "GROUP_RANK"),
                                      variable(environment, "NODE_RANK"), core.host)];
    const int pid = core.process.pid;
    const auto host = std::ranges::find_if(alike, [&](Host& one) { return !one.contains(pid); });
    (host != alike.end() ? *host : alike.emplace_back())[pid] = &core;
  }
  std::vector<Host> hosts;
  for (auto& [name, alike] : by_name) std::ranges::move(alike, std::back_inserter(hosts));
  return hosts;
}

void read_inside(Core& core, Readers& readers) {
  Process& process = core.process;
  const StackRereader rereader = readers.python.read(process, core.target);
  ThreadEntries{}.fill(process, core.target);
  readers.native.read(process, core.target, rereader);
  // NCCL's memory tells of progress only between two looks.
  const std::optional<Seconds> idle = process.idle;
  NcclHistory history;
  readers.nccl.read(process, core.target, history, true);
  process.idle = core.is_dated ? idle : std::nullopt;
}

// By then it had read its source files.
Seconds earliest_time(const Host& host) {
  Seconds earliest = host.begin()->second->target.now();
  for (const auto& [pid, core] : host) {
    earliest = std::min(earliest, core->target.now());
    for (const CallStart& start : core->process.trace.starts) {
      if (start.time > 0) earliest = std::min(earliest, start.time);
    }
  }
  return earliest;
}

void add_ending(Process& process, Seconds time) {
  const bool was_moving = process.idle > 0.0 && process.idle < stall_of_cores;
  if (!has_crashed(process, was_moving)) return process.gaps.push_back(signal_note(process));
  process.state = RunState::gone;
  process.ending = Ending{.signal = process.core.value_or(CoreSignal{}).signal, .time = time};
  process.nccl.reset();
}

// Of the snapshot, since too little may be left of the process to know it for a rank.
void add_losses(Snapshot& snapshot, Core& core) {
  const CoreNotes& notes = core.target.notes();
  if (notes.size < notes.whole_size) {
    snapshot.damaged = true;
    snapshot.gaps.push_back(
        fmt::format("{} is cut short: it holds {} of its {} bytes. See `ulimit -c`, and systemd's "
                    "ProcessSizeMax and ExternalSizeMax.",
                    core.name, notes.size, notes.whole_size));
  } else if (core.is_cut_short) {
    snapshot.damaged = true;
    snapshot.gaps.push_back(fmt::format("{} is damaged, so its memory may be wrong.", core.name));
  }
  const auto unusable = core.target.unusable_libraries();
  if (unusable.empty()) return;
  std::string list;
  for (const auto& [path, problem] :
       std::span{unusable}.first(std::min(unusable.size(), max_named_libraries)))
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", path, problem);
  if (unusable.size() > max_named_libraries)
    list += fmt::format(" and {} more", unusable.size() - max_named_libraries);
  std::string gap = fmt::format(
      "The cores were read without {}. Read them where the job ran, or give its files with "
      "--sysroot.",
      list);
  if (std::ranges::count(snapshot.gaps, gap) == 0) snapshot.gaps.push_back(std::move(gap));
}

Snapshot read_host(const Host& host, const std::string& root, Readers& readers) {
  std::vector<Subject> subjects;
  for (const auto& [pid, core] : host) {
    const auto parent = host.find(core->process.parent_pid);
    if (parent != host.end() && parent->first != pid)
      core->target.set_parent(&parent->second->target);
    read_inside(*core, readers);
    subjects.push_back({&core->process, &core->target});
  }
  readers.sources = SourceReader{EndedJob{root, earliest_time(host)}};
  readers.add_values(subjects);
  Snapshot snapshot{.host = host.begin()->second->host, .stall_after = stall_of_cores};
  for (const auto& [pid, core] : host) {
    snapshot.taken_at = std::max(snapshot.taken_at, core->target.now());
    readers.sources.add_lines(core->process, snapshot.sources);
    add_ending(core->process, core->target.now());
    add_losses(snapshot, *core);
    forget_old_starts(core->process.trace);
    snapshot.processes.push_back(std::move(core->process));
  }
  snapshot.unix_time = static_cast<std::int64_t>(snapshot.taken_at);
  return snapshot;
}

// The Flight Recorder dates the last call, but on Gloo no send or receive. A file that is older
// than that call has a wrong date.
bool shows_idle_times(std::span<const Snapshot> snapshots) {
  bool has_any = false;
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      const auto is_unrecorded = [](const Thread& thread) {
        return is_transfer(operation_on_stack(thread.python));
      };
      if (process.idle == 0.0 || std::ranges::any_of(process.threads, is_unrecorded)) return false;
      has_any |= process.idle.has_value();
    }
  }
  return has_any;
}

void settle_times(std::vector<Snapshot>& snapshots) {
  if (shows_idle_times(snapshots)) {
    snapshots.front().gaps.emplace_back(
        "A core has no clock: times count up to its file's date, which copying may change.");
    return;
  }
  bool all_crashed = true;
  for (Snapshot& snapshot : snapshots) {
    snapshot.stall_after = 0;
    for (Process& process : snapshot.processes) {
      process.idle = 0.0;
      all_crashed &= process.state == RunState::gone;
    }
  }
  if (all_crashed) return;
  snapshots.front().gaps.emplace_back(
      "These cores do not show how long a wait had lasted: a job that was moving at that moment "
      "has waits too.");
}

// Such as core and core.zst. The kernel gives each program random bytes, which a fork inherits.
std::string identity_of(CoreTarget& target) {
  const auto& auxiliary = target.notes().auxiliary;
  std::string random(16, '\0');
  if (!target.read(auxiliary.at(AT_RANDOM), random)) return {};
  return std::to_string(target.pid()) + random;
}

}  // namespace

std::vector<Snapshot> read_cores(std::vector<CoreFile> files, const std::string& root,
                                 std::vector<std::string>& problems) {
  LibraryFiles libraries{root};
  std::list<Core> cores;
  std::set<std::string> seen;
  std::ranges::stable_sort(files, std::greater{}, &CoreFile::written_at);
  for (CoreFile& file : files) {
    const std::string name = file.name;
    try {
      Core& core = cores.emplace_back(std::move(file), libraries);
      if (const std::string id = identity_of(core.target); id.empty() || seen.insert(id).second) {
        read_outside(core);
        continue;
      }
      cores.pop_back();
      problems.push_back(name +
                         ": it is a second core of one process, and only the newest is read");
    } catch (const Error& error) {
      problems.push_back(fmt::format("{}: {}", name, error.what()));
    }
  }
  Readers readers;
  std::vector<Snapshot> snapshots;
  for (const Host& host : sort_by_host(cores)) snapshots.push_back(read_host(host, root, readers));
  if (!snapshots.empty()) settle_times(snapshots);
  return snapshots;
}

}  // namespace ddpdiag
