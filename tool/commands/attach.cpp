#include "tool/commands/attach.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/diagnose.h"
#include "analyzers/progress/proof_check.h"
#include "tool/bundle/redact.h"
#include "tool/cluster/remote/collect_from_hosts.h"
#include "tool/collect/discovery/find_job.h"
#include "tool/collect/ring_remains.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/save_then_print.h"
#include "tool/report/escape.h"
#include "tool/report/formats.h"
#include "tool/report/job_list.h"
#include "tool/report/output_folder.h"
#include "tool/run/ring_folder.h"

namespace ddpdiag {
namespace {

// A snapshot can hold several jobs. The one whose rank was named comes first.
Diagnosis diagnose_for(std::span<const Snapshot> snapshots, const std::vector<int>& pids) {
  return diagnose(snapshots, [&](const RankProcess& rank) {
    return std::ranges::count(pids, rank.process->pid) > 0;
  });
}

// Without rings, nothing says how a process ended: a job that finished would look as if it died.
void require_something_left(const Snapshot& snapshot, int pid) {
  const bool any =
      std::any_of(snapshot.processes.begin(), snapshot.processes.end(), [](const Process& process) {
        return process.state != RunState::gone || process.trace.source == TraceSource::shim;
      });
  if (!any) throw Error{fmt::format("the job of process {} ended while it was being read.", pid)};
}

Snapshot watch_job(const AttachOptions& options, const std::vector<int>& pids) {
  JobWatch watch{{.pids = pids, .abandoned_folders = abandoned_ring_folders()}, options.watch};
  const auto verdict = [&](const Snapshot& snapshot) {
    require_something_left(snapshot, pids.front());
    return diagnose_for({&snapshot, 1}, pids).job.verdict;
  };
  // Without the shim only native stacks show that a rank waits for its GPU, and so give a proof.
  enum class Closeness : std::uint8_t { not_yet, next, tried } closeness = Closeness::not_yet;
  for (bool doubted = false; !watch.is_over();) {
    const Snapshot first = closeness == Closeness::next ? watch.look_closely() : watch.look();
    require_something_left(first, pids.front());
    const Diagnosis diagnosis = diagnose_for({&first, 1}, pids);
    if (closeness == Closeness::next) closeness = Closeness::tried;
    if (closeness == Closeness::not_yet && diagnosis.job.likely_deadlock)
      closeness = Closeness::next;
    if (!diagnosis.job.proof || doubted) continue;
    Snapshot closer = watch.look_closely();
    if (verdict(closer) == Verdict::deadlock && proof_holds(diagnosis.job, {&closer, 1}))
      return closer;
    doubted = true;
  }
  // A job that moves is not stopped for stacks that nobody will read. One that only seems healthy
  // may be waiting inside CUDA, which no other evidence shows.
  if (!options.verbose && options.out.empty()) {
    Snapshot last = watch.look();
    require_something_left(last, pids.front());
    const JobDiagnosis job = diagnose_for({&last, 1}, pids).job;
    // The job's `run` may have the samples that we were not allowed to take.
    const bool lacks_samples =
        !job.pace.slowdowns.empty() && !job.ranks.front().process->python_stacks_read;
    if (job.verdict == Verdict::healthy && job.idle < last.stall_after && !lacks_samples)
      return last;
  }
  Snapshot closer = watch.look_closely();
  require_something_left(closer, pids.front());
  return closer;
}

void see_through_kill(Snapshot& snapshot, const std::vector<int>& pids) {
  if (std::ranges::count(snapshot.processes, RunState::gone, &Process::state) == 0) return;
  const Diagnosis diagnosis = diagnose_for({&snapshot, 1}, pids);
  std::vector<const Process*> ranks(diagnosis.job.ranks.size());
  std::ranges::transform(diagnosis.job.ranks, ranks.begin(), &RankProcess::process);
  rewind_to_before_kill(snapshot, ranks);
}

int list_jobs(const AttachOptions& options) {
  if (!options.out.empty() || (options.format != "text" && options.format != "json")) {
    throw Error{"a report needs a PID. With none, attach lists the jobs, as text or json."};
  }
  Collector collector;
  CollectRequest request = find_jobs({}, collector);
  for (std::string& folder : abandoned_ring_folders())
    request.ring_folders.push_back(std::move(folder));
  std::ranges::sort(request.ring_folders);
  request.ring_folders.erase(std::unique(request.ring_folders.begin(), request.ring_folders.end()),
                             request.ring_folders.end());
  Snapshot snapshot = collector.take(request);
  redact({&snapshot, 1});
  const Diagnosis diagnosis = diagnose({&snapshot, 1});
  print_result(options.format == "json" ? job_list_json(snapshot, diagnosis)
                                        : job_list_text(snapshot, diagnosis));
  return exit_healthy;
}

}  // namespace

int attach_command(const AttachOptions& options) {
  const bool across_hosts = options.cluster.is_given();
  if (across_hosts && !options.pids.empty()) {
    throw Error{"a PID belongs to one host: give either PIDs or the hosts to ask."};
  }
  if (!across_hosts && options.pids.empty()) return list_jobs(options);
  if (!options.out.empty()) prepare_output_folder(options.out);
  std::vector<int> pids = options.pids;
  std::transform(pids.begin(), pids.end(), pids.begin(), process_of);

  std::vector<Snapshot> snapshots;
  if (across_hosts) {
    snapshots = collect_from_hosts(options.cluster, options.watch);
  } else {
    snapshots.push_back(watch_job(options, pids));
    see_through_kill(snapshots[0], pids);
  }
  redact(snapshots);
  const Diagnosis diagnosis = diagnose_for(snapshots, pids);
  const Report report{snapshots, diagnosis};
  save_then_print(options.out, report, [&](const std::string& path) {
    print_result(render(options.format, report, style_for(STDOUT_FILENO, options.verbose)));
    if (!path.empty() && options.format == "text")
      print_result(fmt::format("\nFull report: {}\n", printable(path)));
  });
  return exit_status_of(diagnosis.job);
}

}  // namespace ddpdiag
