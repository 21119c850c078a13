// Jobs whose ranks work for given times between all-reduces, as the shim would have seen them.
#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

using WorkTime = std::function<Seconds(Rank rank, int step)>;

constexpr int work_line = 20;
constexpr int meeting_line = 21;

class PacedJob : public JobBuilder {
 public:
  PacedJob(int size, int steps, const WorkTime& work, Seconds transfer = 0.005) : JobBuilder{size} {
    Seconds now = 920;
    for (Rank rank = 0; rank < size; ++rank) {
      process(rank).profile = Profile{{{user_frame(work_line)}, call_site(meeting_line)}};
      process(rank).idle = 0;
    }
    std::vector<Seconds> waited(size);
    Seconds next_sample = now;
    for (int step = 1; step <= steps; ++step) {
      std::vector<Seconds> arrivals(size);
      for (Rank rank = 0; rank < size; ++rank) arrivals[rank] = now + work(rank, step);
      const Seconds end = std::ranges::max(arrivals) + transfer;
      for (Rank rank = 0; rank < size; ++rank) {
        Trace& trace = process(rank).trace;
        const Seconds wait = end - arrivals[rank];
        const Call& call = record_call(process(rank), 0, all_reduce_of(8), call_site(meeting_line));
        std::erase_if(trace.starts,
                      [&](const CallStart& start) { return start.order == call.order; });
        trace.starts.push_back({call.order, arrivals[rank], 0, wait, wait});
        const auto count = static_cast<std::uint64_t>(step);
        trace.marks.push_back(
            {.time = end, .waited = waited[rank] += wait, .calls = count, .steps = count});
      }
      for (; next_sample < end; next_sample += 0.0371) {
        for (Rank rank = 0; rank < size; ++rank) {
          const bool waits = next_sample > arrivals[rank];
          process(rank).profile->samples.push_back(
              {next_sample, waits ? 1U : 0U, waits ? SampleState::waiting : SampleState::running});
        }
      }
      now = end;
    }
    snapshot.taken_at = now;
    all().computing(work_line);
  }

  PacedJob& without_shim() {
    all().with([](Process& process) {
      process.trace.marks.clear();
      process.trace.source = TraceSource::flight_recorder;
      for (StackSample& sample : process.profile->samples) {
        if (sample.state == SampleState::waiting) sample.state = SampleState::asleep;
      }
    });
    return *this;
  }

  void without_call_times() {
    all().with([](Process& process) {
      for (CallStart& start : process.trace.starts) start.duration = start.waited = 0;
    });
  }

  [[nodiscard]] std::vector<Slowdown> slowdowns() const { return diagnosis().pace.slowdowns; }

  [[nodiscard]] Slowdown only_slowdown() const {
    const std::vector<Slowdown> found = slowdowns();
    REQUIRE(found.size() == 1);
    return found.front();
  }
};

bool tells(const Slowdown& slowdown, std::string_view words) {
  return says({.summary = slowdown.summary, .evidence = slowdown.evidence, .fix = slowdown.fix},
              words);
}

auto near(double share) { return doctest::Approx(share).epsilon(0.02); }

Seconds slow_second_rank(Rank rank, int /*step*/) { return rank == 2 ? 0.145 : 0.095; }

}  // namespace

TEST_CASE("a slow rank is named with its line, and costs what removing its delay would save") {
  const PacedJob job{4, 60, slow_second_rank};
  const Slowdown slow = job.only_slowdown();
  CHECK(slow.cause == SlowCause::slow_rank);
  CHECK(slow.culprits == RankSet{2});
  CHECK(slow.lost_share == near(1 / 3.0));
  CHECK(slow.locations.at(0).line == work_line);
  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(job.diagnosis().findings.empty());
  const RankPace pace = job.diagnosis().pace.ranks.at(0);
  CHECK(pace.step == 60);
  CHECK(pace.step_time.value_or(0) == near(0.15));
}

TEST_CASE("hosts' clocks are not compared, and slow ranks that fill a host are said to") {
  PacedJob job{4, 60, [](Rank rank, int) { return rank >= 2 ? 0.2 : 0.1; }};
  std::vector<Snapshot> hosts{job.snapshot, job.snapshot};
  hosts[0].processes.resize(2);
  hosts[1].processes.erase(hosts[1].processes.begin(), hosts[1].processes.begin() + 2);
  hosts[1].host = "far";
  hosts[1].taken_at += 5000;
  for (Process& process : hosts[1].processes) {
    for (CallStart& start : process.trace.starts) start.time += 5000;
    for (PaceMark& mark : process.trace.marks) mark.time += 5000;
    for (StackSample& sample : process.profile->samples) sample.time += 5000;
  }
  const Slowdown slow = diagnose(hosts).job.pace.slowdowns.at(0);
  CHECK(slow.culprits == RankSet{2, 3});
  CHECK(slow.lost_share == near(0.1 / 0.205));
  CHECK(tells(slow, "all the ranks of one host, far"));
  CHECK(slow.locations.at(0).line == work_line);
}

TEST_CASE("the culprits are the fewest ranks that give nearly all of the saving") {
  const auto with_second = [](Seconds work) {
    const auto times = [=](Rank rank, int) { return rank == 0 ? 0.195 : rank == 1 ? work : 0.095; };
    return PacedJob{6, 60, times}.only_slowdown();
  };
  CHECK(with_second(0.125).culprits == RankSet{0, 1});
  CHECK(with_second(0.125).lost_share == near(0.5));
  CHECK(with_second(0.103).culprits == RankSet{0});
  CHECK(with_second(0.103).lost_share == near(0.46));
}

TEST_CASE("all ranks but one may be slow") {
  const PacedJob job{8, 60, [](Rank rank, int) { return rank == 3 ? 0.045 : 0.095; }};
  CHECK(job.only_slowdown().culprits == RankSet{0, 1, 2, 4, 5, 6, 7});
  CHECK(job.only_slowdown().lost_share == near(0.5));
}

TEST_CASE("what is no slowdown") {
  SUBCASE("a slow network") {
    CHECK(PacedJob{4, 60, [](Rank, int) { return 0.05; }, 0.2}.slowdowns().empty());
  }
  SUBCASE("two long checkpoints") {
    const auto work = [](Rank rank, int step) { return rank == 0 && step % 25 == 0 ? 20 : 0.1; };
    CHECK(PacedJob{4, 60, work}.slowdowns().empty());
  }
  SUBCASE("a loss under a tenth") {
    CHECK(PacedJob{4, 60, [](Rank rank, int) { return rank == 1 ? 0.108 : 0.1; }}
              .slowdowns()
              .empty());
  }
  SUBCASE("one rank that has little to do") {
    CHECK(
        PacedJob{4, 60, [](Rank rank, int) { return rank == 0 ? 0.01 : 0.1; }}.slowdowns().empty());
  }
  SUBCASE("a server") {
    PacedJob job{4, 60, slow_second_rank};
    job.snapshot.allow_idle = true;
    CHECK(job.slowdowns().empty());
  }
}

TEST_CASE("an evaluation on one rank in every epoch is a slowdown") {
  const auto work = [](Rank rank, int step) { return rank == 0 && step % 20 == 0 ? 1.095 : 0.095; };
  const Slowdown slow = PacedJob{3, 170, work}.only_slowdown();
  CHECK(slow.culprits == RankSet{0});
  CHECK(slow.lost_share == doctest::Approx(0.32).epsilon(0.03));
}

TEST_CASE("a slowdown's beginning and end are told") {
  const auto between = [](int first, int last) {
    return [=](Rank rank, int step) {
      return rank == 1 && step > first && step <= last ? 0.495 : 0.245;
    };
  };
  const Slowdown lasting = PacedJob{3, 80, between(40, 80)}.only_slowdown();
  CHECK(tells(lasting, "began near step 40"));
  CHECK(lasting.lost_share == near(0.34));
  CHECK(tells(PacedJob{3, 80, between(20, 50)}.only_slowdown(), "ended near step 50"));
  // Of the whole run it is a small part, but it holds the job back now.
  PacedJob recent{3, 400, between(385, 400)};
  CHECK(recent.only_slowdown().lost_share == near(0.5));
  CHECK(tells(recent.only_slowdown(), "of the time since then"));
  recent.all().exited(0, recent.snapshot.taken_at);
  CHECK(recent.slowdowns().empty());
}

TEST_CASE("random work is uneven work, and never one rank's fault") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const int size = 2 + static_cast<int>(seed % 4) * 3;
    Seconds work = 0;
    const PacedJob job{size, 100, [&](Rank, int) {
                         const Seconds time = random() % 3 == 0 ? 0.15 : 0.03;
                         work += time;
                         return time;
                       }};
    const Slowdown uneven = job.only_slowdown();
    CHECK(uneven.cause == SlowCause::uneven_work);
    CHECK(uneven.culprits.empty());
    CHECK(uneven.locations.at(0).line == work_line);
    const Seconds evened_out = work / size + 100 * 0.005;
    CHECK(std::abs(uneven.lost_share - (1 - evened_out / (job.snapshot.taken_at - 920))) < 0.02);
  }
}

TEST_CASE("ranks that take turns on too few cores have no uneven work") {
  PacedJob job{2, 100, [](Rank rank, int step) { return step % 2 == rank ? 0.1 : 0.05; }};
  CHECK(job.slowdowns().size() == 1);
  job.all().with([](Process& process) {
    for (StackSample& sample : process.profile->samples) sample.starved = sample.time / 4;
  });
  CHECK(job.slowdowns().empty());
}

TEST_CASE("a rank that lacks a core only while it spins for its GPU delays nobody") {
  PacedJob job{2, 100, [](Rank rank, int step) { return step % 2 == rank ? 0.1 : 0.02; }};
  const double with_cores = job.only_slowdown().lost_share;
  job.all().with([](Process& process) {
    process.trace.communicators[0].backend = "nccl";
    int awake = 0;
    for (StackSample& sample : process.profile->samples) {
      sample.starved = sample.time / 5;
      if (sample.state == SampleState::running && ++awake % 10 != 0)
        sample.state = SampleState::asleep;
    }
  });
  CHECK(job.only_slowdown().lost_share > with_cores - 0.03);
}

TEST_CASE("a recorder's times, sums and sampled stacks each give the same answer") {
  PacedJob job{4, 100, slow_second_rank};
  SUBCASE("a recorder") {
    job.without_shim().all().with([](Process& process) { process.profile.reset(); });
    CHECK(tells(job.only_slowdown(), "the line at which the time goes is unknown"));
  }
  SUBCASE("sums") { job.without_call_times(); }
  SUBCASE("samples") {
    job.without_shim().without_call_times();
    CHECK(tells(job.only_slowdown(), "estimate from sampled stacks"));
  }
  CHECK(job.only_slowdown().culprits == RankSet{2});
  CHECK(job.only_slowdown().lost_share == near(1 / 3.0));
}

TEST_CASE("a recorder that notes some ends after the next call makes no rank late") {
  const auto work = [](Rank rank, int call) {
    return call % 2 == 0 ? 0.001 : rank == 2 ? 0.14 : 0.04;
  };
  PacedJob job{3, 200, work};
  job.without_shim().all().with([](Process& process) { process.profile.reset(); });
  for (CallStart& start : job.process(1).trace.starts)
    start.duration += start.order % 4 == 1 ? 0.002 : 0;
  CHECK(job.only_slowdown().culprits == RankSet{2});
}

TEST_CASE("the stacks of a job that hangs show no slowdown") {
  PacedJob job{4, 100, slow_second_rank};
  job.without_shim().without_call_times();
  job.ranks({0, 1, 3}).all_reduce(8, meeting_line).waiting();
  job.all().with([](Process& process) { process.idle = 5; });
  REQUIRE(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.slowdowns().empty());
}

TEST_CASE("a rank that waits by polling is a victim") {
  PacedJob job{4, 100, slow_second_rank};
  job.source(30, {"while not work.is_completed():", "    time.sleep(0.001)"});
  const auto poll = [](Process& process) {
    for (CallStart& start : process.trace.starts) start.waited = 0;
    for (PaceMark& mark : process.trace.marks) mark.waited = 0;
    process.profile->stacks[1] = {user_frame(31)};
    for (StackSample& sample : process.profile->samples) {
      if (sample.state == SampleState::waiting) sample.state = SampleState::asleep;
    }
  };
  SUBCASE("beside ranks that are seen to wait") {
    job.ranks({0}).with(poll);
    job.all().with([](Process& process) { process.profile.reset(); });
  }
  SUBCASE("when all poll") { job.all().with(poll); }
  CHECK(job.only_slowdown().culprits == RankSet{2});
  CHECK(job.only_slowdown().lost_share == near(1 / 3.0));
}

TEST_CASE("a rank that polls for a file is to blame only if no other rank is as late") {
  const auto culprits_when_slow = [](const RankSet& late) {
    PacedJob job{4, 100, [&](Rank rank, int) { return late.contains(rank) ? 0.2 : 0.1; }};
    job.source(30, {"while not path.exists():", "    time.sleep(0.001)"});
    job.process(0).profile->stacks[0] = {user_frame(31)};
    return job.only_slowdown().culprits;
  };
  CHECK(culprits_when_slow({0, 2}) == RankSet{2});
  CHECK(culprits_when_slow({0}) == RankSet{0});
}

TEST_CASE("a rank that lacks a core is named only if its peers have theirs") {
  PacedJob job{2, 100, [](Rank rank, int) { return rank == 1 ? 0.145 : 0.095; }};
  const auto starve = [](double share) {
    return [=](Process& process) {
      for (StackSample& sample : process.profile->samples) sample.starved = share * sample.time;
    };
  };
  job.ranks({1}).with(starve(0.45));
  CHECK(tells(job.only_slowdown(), "waits for a free core"));
  job.ranks({0}).with(starve(0.15));
  CHECK(job.slowdowns().empty());
}

TEST_CASE("ranks that all wait for their loaders are input-bound") {
  // For that share of its work, while its workers are busy for that share of the time.
  const auto load = [](int percent, int busy_percent) {
    return [=](Process& process) {
      process.profile->stacks.push_back(
          {user_frame(9, "__getitem__"), torch_frame("utils/data/_utils/fetch.py", "fetch"),
           torch_frame("utils/data/dataloader.py", "_try_get_data"), user_frame(19)});
      int index = 0;
      for (StackSample& sample : process.profile->samples) {
        const int lot = ++index * 37 % 100;
        sample.worker = lot < busy_percent ? WorkerState::fetching : WorkerState::idle;
        if (sample.stack == 0 && lot < percent) sample.stack = 2;
      }
    };
  };
  const auto check_input_bound = [](const PacedJob& job) {
    const Slowdown slow = job.only_slowdown();
    CHECK(slow.cause == SlowCause::input_bound);
    CHECK(slow.culprits.empty());
    CHECK(std::abs(slow.lost_share - 0.5) < 0.05);
    CHECK(slow.locations.at(0).line == 9);
  };
  PacedJob even{2, 100, [](Rank, int) { return 0.1; }};
  even.all().with(load(50, 100));
  check_input_bound(even);

  PacedJob job{2, 100, [](Rank rank, int) { return rank == 1 ? 0.1 : 0.05; }};
  job.ranks({1}).with(load(50, 100));
  SUBCASE("also if one loader just keeps ahead, so that its rank waits for the other") {
    job.ranks({0}).with(load(0, 97));
    check_input_bound(job);
  }
  SUBCASE("but not if it has time to spare") {
    job.ranks({0}).with(load(0, 20));
    CHECK(job.only_slowdown().culprits == RankSet{1});
  }
}

TEST_CASE("a wait for a rank's own GPU is work only if all ranks make such waits alike") {
  PacedJob job{2, 60, [](Rank rank, int) { return rank == 1 ? 0.195 : 0.095; }};
  const auto synchronise = [](double share) {
    return [=](Process& process) {
      for (PaceMark& mark : process.trace.marks) {
        mark.gpu_waits = mark.steps;
        mark.on_gpu = share * (mark.time - 920);
      }
    };
  };
  job.ranks({1}).with(synchronise(0.5));
  CHECK(job.slowdowns().empty());
  job.ranks({0}).with(synchronise(0.01));
  CHECK(tells(job.only_slowdown(), "the GPU of rank 1 takes longer"));
}

TEST_CASE("hosts that run ahead of their GPUs are compared step for step") {
  PacedJob job{3, 100, slow_second_rank};
  job.all().with([](Process& process) {
    process.trace.communicators[0].backend = "nccl";
    Seconds lead = 0;
    for (CallStart& start : process.trace.starts) {
      start.time -= lead;
      start.duration += lead;
      lead += std::exchange(start.waited, 0);
    }
    for (PaceMark& mark : process.trace.marks) mark.time -= std::exchange(mark.waited, 0);
    for (StackSample& sample : process.profile->samples) sample = {sample.time};
  });
  const Slowdown slow = job.only_slowdown();
  CHECK(slow.culprits == RankSet{2});
  CHECK(slow.lost_share == near(0.05 / 0.145));
  CHECK(slow.locations.at(0).line == work_line);
  CHECK(tells(slow, "runs ahead"));
}

TEST_CASE("a slow host that learns late that its GPU has finished does not make the call slow") {
  PacedJob job{3, 100, slow_second_rank};
  job.all().with([](Process& process) { process.trace.communicators[0].backend = "nccl"; });
  for (CallStart& start : job.process(2).trace.starts) start.duration += 0.05;
  CHECK(std::abs(job.only_slowdown().lost_share - 1 / 3.0) < 0.04);
}

TEST_CASE("waits that the shim cannot time are taken from the samples") {
  PacedJob job{3, 100, slow_second_rank};
  job.all().with([](Process& process) {
    for (CallStart& start : process.trace.starts) start.waited = 0;
    for (PaceMark& mark : process.trace.marks) mark.waited = 0;
    for (StackSample& sample : process.profile->samples) {
      if (sample.state == SampleState::waiting) sample.state = SampleState::asleep;
    }
  });
  CHECK(job.only_slowdown().culprits == RankSet{2});
}

TEST_CASE("a last step that shows only after the last checkpoint does not stretch the training") {
  PacedJob job{4, 60, slow_second_rank};
  for (Rank rank = 0; rank < 4; ++rank) job.process(rank).trace.marks.back().time += 30;
  job.snapshot.taken_at += 30;
  CHECK(job.only_slowdown().lost_share == near(1 / 3.0));
  CHECK(job.diagnosis().pace.ranks.at(0).step_time.value_or(0) == near(0.15));
}
