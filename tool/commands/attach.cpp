#include "tool/commands/attach.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/diagnose.h"
#include "tool/bundle/redact.h"
#include "tool/cluster/remote/collect_from_hosts.h"
#include "tool/collect/discovery/find_job.h"
#include "tool/commands/chosen_ranks.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/save_then_print.h"
#include "tool/commands/watch_job.h"
#include "tool/report/escape.h"
#include "tool/report/job_list.h"
#include "tool/report/output_folder.h"
#include "tool/run/ring_folder.h"

namespace ddpdiag {
namespace {

int list_jobs(const AttachOptions& options) {
  if (!options.out.empty() || !options.ranks.empty() ||
      (options.format != "text" && options.format != "json")) {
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
    for (Snapshot& snapshot : snapshots) snapshot.allow_idle |= options.allow_idle;
  } else {
    JobWatch watch{{.pids = pids, .abandoned_folders = abandoned_ring_folders()},
                   options.watch,
                   options.allow_idle};
    const bool wants_stacks = options.verbose || !options.out.empty() || !options.ranks.empty();
    snapshots.push_back(watch_job(watch, pids, wants_stacks));
  }
  redact(snapshots);
  const Diagnosis diagnosis = diagnose_for(snapshots, pids);
  const Report report{snapshots, diagnosis};
  save_then_print(options.out, report, [&](const std::string& path) {
    print_result(render_with_ranks(options.format, report, options.ranks, options.verbose));
    if (!path.empty() && options.format == "text")
      print_result(fmt::format("\nFull report: {}\n", printable(path)));
  });
  return exit_status_of(diagnosis.job);
}

}  // namespace ddpdiag
