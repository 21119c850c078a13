#include "tool/commands/collect.h"

#include "tool/bundle/redact.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/commands/exit_status.h"

namespace ddpdiag {

int collect_command(const CollectOptions& options) {
  JobWatch watch{{options.pids, options.slurm_job}, options.watch};
  while (!watch.is_over()) watch.look();
  Snapshot snapshot = watch.look_closely();
  // No error: the same command goes to every host of a cluster, and this one's ranks may be dead.
  if (snapshot.processes.empty()) {
    snapshot.gaps.push_back("No training job was running on " + snapshot.host + ".");
  }
  redact({&snapshot, 1});
  print_result(snapshot_to_json(snapshot) + '\n');
  return exit_healthy;
}

}  // namespace ddpdiag
