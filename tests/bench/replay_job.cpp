// replay_job RANKS: prints the seconds that the analysis takes of a simulated 3D-parallel job with
// one slow rank, whose dumps hold 1,932 calls each.
#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "analyzers/pace/job_pace.h"
#include "tests/support/parallel_job.h"

namespace {

using namespace ddpdiag;
using namespace ddpdiag::testing;

Seconds time_of(const auto& action) {
  const auto began = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<Seconds>{std::chrono::steady_clock::now() - began}.count();
}

int benchmark(int size) {
  const Layout layout{8, size / 64, 8, 8, 42, true, Recording::dump};
  const Rank slow = size / 2 + 27;
  const auto work = [&](const Task& task) {
    const Seconds usual = (task.part == Part::backward ? 0.08 : 0.04) +
                          1e-4 * ((task.rank * 31 + task.step * 17 + task.microbatch) % 13);
    return usual * (task.rank == slow ? 4 : layout.stage_of(task.rank) == 7 ? 2.2 : 1);
  };
  const std::vector<Snapshot> snapshots = ParallelJob{layout, work}.snapshots();
  const std::vector<Job> jobs = find_jobs(snapshots);
  JobPace pace;
  const Seconds time = time_of([&] { pace = pace_of(jobs.at(0), false); });
  fmt::print("{}\n", time);
  const bool is_right = pace.slowdowns.size() == 2 && pace.slowdowns[0].culprits == RankSet{slow};
  return is_right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const int size = argc == 2 ? std::atoi(argv[1]) : 0;
  if (size > 0 && size % 128 == 0) return benchmark(size);
  std::fputs("usage: replay_job MULTIPLE-OF-128\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
