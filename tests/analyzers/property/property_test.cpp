// Over random programs: no false alarm on any prefix, and an injected fault is found.
#include <algorithm>
#include <utility>

#include "tests/analyzers/property/runtime.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

constexpr int seeds = 400;

int world_size_for(int seed, Random& random) {
  if (seed % 100 == 0) return 512;
  return seed % 10 == 0 ? pick(random, 17, 96) : pick(random, 2, 16);
}

// Each ring forgets another number of its oldest calls, of those that have finished.
void wrap_rings(JobBuilder& job, Random& random) {
  for (Process& process : job.snapshot.processes) {
    const auto& starts = process.trace.starts;
    const std::uint64_t last = starts.empty() ? 0 : starts.back().order;
    const auto is_forgotten = [to = pick(random, 0, static_cast<int>(last))](const Call& call) {
      return call.state == CallState::finished && std::cmp_less_equal(call.order, to);
    };
    for (Communicator& communicator : process.trace.communicators) {
      std::erase_if(communicator.collectives.edit(), is_forgotten);
      std::erase_if(communicator.transfers.edit(), is_forgotten);
    }
  }
}

RankSet lose_ranks(JobBuilder& job, Random& random, Rank kept) {
  RankSet lost;
  std::erase_if(job.snapshot.processes, [&](const Process& process) {
    const Rank rank = process.trace.communicators.front().group_rank;
    if (rank != kept && pick(random, 0, 4) == 0) lost.insert(rank);
    return lost.contains(rank);
  });
  return lost;
}

struct Trial {
  Random random;
  Program program;
  bool on_gpu;
  Rank rank;
  std::size_t position;

  explicit Trial(int seed)
      : random(seed),
        program{random_program(random, world_size_for(seed, random))},
        on_gpu{seed % 4 < 2},
        rank{pick(random, 0, static_cast<int>(program.by_rank.size()) - 1)},
        position(pick(random, 0, static_cast<int>(program.by_rank[rank].size()) - 1)) {}

  std::vector<Instruction>& instructions() { return program.by_rank[rank]; }

  // The position that the faulty instruction has in its group.
  std::uint64_t seq() {
    return std::ranges::count_if(
        std::span{instructions()}.first(position + 1), [&](const Instruction& one) {
          return one.group == instructions()[position].group && one.op.peer < 0;
        });
  }

  // NCCL may buffer a send or a broadcast, so a hang that needs one to wait is only likely.
  [[nodiscard]] bool is_called_deadlock(const JobBuilder& job) const {
    const JobDiagnosis diagnosis = job.diagnosis();
    return diagnosis.verdict == Verdict::deadlock || (on_gpu && diagnosis.likely_deadlock);
  }

  JobBuilder run_until_stuck(bool halt = false) {
    Runtime runtime{program, on_gpu, random};
    if (halt) runtime.halt(rank, position);
    while (runtime.step()) {
    }
    REQUIRE_FALSE(runtime.has_finished());
    JobBuilder job = runtime.snapshot(false);
    if (pick(random, 0, 1) == 0) wrap_rings(job, random);
    return job;
  }
};

bool names_the_call(const Finding& finding, const Instruction& instruction) {
  return std::ranges::any_of(finding.rows, [&](const Row& row) {
    return row.location && row.location->line == instruction.line;
  });
}

}  // namespace

TEST_CASE("property: no prefix of a correct program has a finding") {
  for (int seed = 0; seed < seeds / 2; ++seed) {
    CAPTURE(seed);
    Trial trial{seed};
    Runtime runtime{trial.program, trial.on_gpu, trial.random};
    for (bool moving = true; moving;) {
      moving = runtime.step();
      if (moving && trial.program.by_rank.size() > 16 && pick(trial.random, 0, 15) > 0) continue;
      // Idle for long enough to prove a deadlock, as if every rank had paused here.
      JobBuilder job = runtime.snapshot(seed % 3 == 0);
      job.snapshot.stall_after = 60;
      if (pick(trial.random, 0, 1) == 0) wrap_rings(job, trial.random);
      if (pick(trial.random, 0, 1) == 0) lose_ranks(job, trial.random, trial.rank);

      const Diagnosis diagnosis = diagnose(job.build());
      REQUIRE(diagnosis.job.verdict == Verdict::healthy);
      REQUIRE(diagnosis.job.findings.empty());
      REQUIRE(diagnosis.other_jobs.empty());
    }
    REQUIRE(runtime.has_finished());
  }
}

TEST_CASE("property: a rank that halts is the only culprit, with the call that it never made") {
  for (int seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Trial trial{seed};
    JobBuilder job = trial.run_until_stuck(true);
    constexpr Cause causes[] = {Cause::rank_busy, Cause::rank_blocked, Cause::rank_stopped,
                                Cause::rank_killed, Cause::rank_exited};
    const Cause cause = causes[seed % 5];
    Ranks faulty = job.ranks({trial.rank});
    if (cause == Cause::rank_blocked) faulty.sleeping(7);
    if (cause == Cause::rank_stopped) job.process(trial.rank).state = RunState::stopped;
    if (cause == Cause::rank_killed) faulty.killed(9);
    if (cause == Cause::rank_exited) faulty.raised("ValueError: bad", 7);

    const Finding finding = job.root_cause();
    REQUIRE(finding.cause == cause);
    REQUIRE(finding.culprits == RankSet{trial.rank});
    // A GPU's calls that were never seen to finish may be the ones that a dead rank left undone.
    if (!trial.on_gpu) REQUIRE(names_the_call(finding, trial.instructions()[trial.position]));

    const RankSet lost = lose_ranks(job, trial.random, trial.rank);
    for (const Finding& partial : job.diagnosis().findings)
      REQUIRE(partial.culprits.without(lost).without({trial.rank}).empty());
  }
}

TEST_CASE("property: a wrong argument is found at its call") {
  int decided = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Trial trial{seed};
    Instruction& instruction = trial.instructions()[trial.position];
    if (instruction.op.kind == OpKind::barrier) continue;
    // Gloo lets a receive be larger than its send.
    instruction.op.count += instruction.op.kind == OpKind::recv ? -50 : 50;
    const JobBuilder job = trial.run_until_stuck();

    const Finding finding = job.root_cause();
    CAPTURE(finding.summary);
    REQUIRE(trial.is_called_deadlock(job));
    REQUIRE(finding.cause == Cause::collective_mismatch);
    REQUIRE(names_the_call(finding, instruction));
    REQUIRE(finding.culprits.contains(trial.rank));
    // Between two ranks, no evidence says which is right.
    if (instruction.op.peer >= 0 || trial.program.groups[instruction.group].size() == 2) continue;
    REQUIRE(finding.culprits == RankSet{trial.rank});
    REQUIRE(finding.divergence.value_or(Position{}).seq == trial.seq());
    ++decided;
  }
  CHECK(decided > seeds / 3);
}

TEST_CASE("property: an extra or a skipped collective is a deadlock that names its rank") {
  int decided = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Trial trial{seed};
    auto& instructions = trial.instructions();
    const auto place = instructions.begin() + static_cast<long>(trial.position);
    if (place->op.peer >= 0 || place->op.kind == OpKind::barrier) continue;
    const int group = place->group;
    const bool is_extra = seed % 8 < 4;
    const Instruction extra{group, all_reduce_of(7), 15};
    if (is_extra) {
      instructions.insert(place, extra);
    } else {
      instructions.erase(place);
    }
    const JobBuilder job = trial.run_until_stuck();

    const Finding finding = job.root_cause();
    CAPTURE(finding.summary);
    REQUIRE(trial.is_called_deadlock(job));
    // In a pair, a skipped call looks like the other rank's extra one.
    if (trial.program.groups[group].size() == 2) continue;
    REQUIRE(finding.culprits.contains(trial.rank));
    // A skipped call may end in a cycle across groups, whose ranks the evidence cannot tell apart.
    if (finding.cause == Cause::order_cycle && !is_extra) continue;
    REQUIRE(finding.culprits == RankSet{trial.rank});
    if (is_extra) REQUIRE(names_the_call(finding, extra));
    ++decided;
  }
  CHECK(decided > seeds / 4);
}
