// The replay's figures against what the simulated job saves when it is run again without its delay.
#include <cmath>
#include <random>

#include "tests/analyzers/support/job_builder.h"
#include "tests/support/parallel_job.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// From -1 to 1, and the same for the same task.
double chance(unsigned seed, int who, const Task& task) {
  std::uint64_t state = seed;
  for (const int part : {who, task.step, task.microbatch, static_cast<int>(task.part)}) {
    state = (state + static_cast<std::uint64_t>(part) + 1) * 0x9e3779b97f4a7c15;
    state ^= state >> 29;
  }
  return static_cast<double>(state >> 11) / static_cast<double>(std::uint64_t{1} << 52) - 1;
}

Seconds usual_time(Part part) {
  return part == Part::loading ? 0.01 : part == Part::forward ? 0.04 : 0.08;
}

// Extra time for some ranks, as a multiple of the usual time of each part.
struct Handicap {
  RankSet ranks;
  std::array<double, 3> extra{};
};

struct Scenario {
  Layout layout;
  std::vector<Handicap> handicaps;
  double unevenness = 0;  // How much a replica's sequences differ in length.
  unsigned seed = 0;
  bool is_evened_out = false;  // Over the replicas, in each microbatch.

  [[nodiscard]] double sequence_length(const Task& task) const {
    const Task sequence{.step = task.step, .microbatch = task.microbatch};
    if (!is_evened_out) return chance(seed + 1, layout.replica_of(task.rank), sequence);
    double sum = 0;
    for (int replica = 0; replica < layout.replicas; ++replica)
      sum += chance(seed + 1, replica, sequence);
    return sum / layout.replicas;
  }

  [[nodiscard]] ParallelJob run() const {
    return {layout, [this](const Task& task) {
              double factor =
                  1 + 0.02 * chance(seed, task.rank, task) + unevenness * sequence_length(task);
              for (const Handicap& one : handicaps) {
                if (one.ranks.contains(task.rank)) factor += one.extra.at(std::size_t(task.part));
              }
              return factor * usual_time(task.part);
            }};
  }

  [[nodiscard]] JobPace pace() const { return diagnose(run().snapshots()).job.pace; }

  [[nodiscard]] Scenario with(std::vector<Handicap> others) const {
    return {layout, std::move(others), unevenness, seed};
  }

  [[nodiscard]] double saving_as(const Scenario& mended) const {
    return 1 - mended.run().length() / run().length();
  }

  [[nodiscard]] RankSet stage(int number) const {
    RankSet ranks;
    for (Rank rank = 0; rank < layout.size(); ++rank) {
      if (layout.stage_of(rank) == number) ranks.insert(rank);
    }
    return ranks;
  }
};

Scenario random_job(unsigned seed, std::mt19937& random) {
  const auto up_to = [&](unsigned most) { return 1 + static_cast<int>(random() % most); };
  Layout layout{up_to(2), up_to(4), up_to(4), up_to(6)};
  if (layout.size() == 1) layout.replicas = 2;
  layout.alternates = up_to(3) > 1;
  layout.recording = static_cast<Recording>(seed % 4);
  return {layout, {}, 0, seed};
}

// A whole stage, or any ranks that leave each stage one that is not slow.
Handicap random_handicap(const Scenario& job, std::mt19937& random) {
  const Layout& layout = job.layout;
  const unsigned width = layout.tensor * layout.replicas;
  Handicap handicap;
  if (layout.stages > 1 && (width == 1 || random() % 3 == 0)) {
    handicap.ranks = job.stage(static_cast<int>(random() % layout.stages));
  } else {
    const std::size_t first = random() % layout.stages * width;
    const std::size_t spared = random() % width;
    for (std::size_t count = 1 + random() % (width - 1), index = 1; index <= count; ++index)
      handicap.ranks.insert(static_cast<Rank>(first + (spared + index) % width));
  }
  const double size = 1 + static_cast<double>(random() % 100) / 100;
  const std::array<double, 3> kinds[] = {{size, size, size},
                                         {0, 3 * size, 0},
                                         {0, 0, 1.5 * size},
                                         {12 * size * layout.microbatches, 0, 0}};
  handicap.extra = kinds[random() % 4];
  return handicap;
}

bool mentions(const Slowdown& slowdown, std::string_view words) {
  return says({.summary = slowdown.summary, .evidence = slowdown.evidence, .fix = slowdown.fix},
              words);
}

}  // namespace

TEST_CASE("in any parallel job the delayed ranks are named, with what removing their delay saves") {
  int slow_jobs = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const Scenario healthy = random_job(seed, random);
    const Scenario slow = healthy.with({random_handicap(healthy, random)});
    const Layout& layout = slow.layout;
    INFO("tensor ", layout.tensor, ", replicas ", layout.replicas, ", stages ", layout.stages,
         ", microbatches ", layout.microbatches, ", alternates ", layout.alternates, ", ",
         slow.handicaps[0].ranks.text(), ", extra ", slow.handicaps[0].extra[0], " ",
         slow.handicaps[0].extra[1]);
    CHECK(healthy.pace().slowdowns.empty());
    const double saving = slow.saving_as(healthy);
    const std::vector<Slowdown> found = slow.pace().slowdowns;
    CAPTURE(saving);
    if (saving < 0.07) CHECK(found.empty());
    if (saving < 0.13) continue;
    ++slow_jobs;
    CHECK(found.size() == 1);
    if (found.empty()) continue;
    CHECK(found[0].cause == SlowCause::slow_rank);
    CHECK(found[0].culprits == slow.handicaps[0].ranks);
    CAPTURE(found[0].lost_share);
    CHECK(std::abs(found[0].lost_share - saving) < 0.03);
  }
  CHECK(slow_jobs > 100);
}

TEST_CASE("in any job with replicas, uneven sequences cost what evening them out saves") {
  for (unsigned seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    Scenario even = random_job(seed, random);
    even.layout.replicas += 3;
    even.layout.microbatches = 1 + static_cast<int>(seed % 3);
    even.layout.steps = 60;
    even.unevenness = 0.9;
    const Scenario uneven = even;
    even.is_evened_out = true;
    const std::vector<Slowdown> found = uneven.pace().slowdowns;
    REQUIRE(found.size() == 1);
    CHECK(found[0].cause == SlowCause::uneven_work);
    CHECK(found[0].culprits.empty());
    CAPTURE(found[0].lost_share);
    CHECK(std::abs(found[0].lost_share - uneven.saving_as(even)) < 0.03);
  }
}

TEST_CASE("a heavy stage is named as a stage, and a slow rank beside it as a rank") {
  const Scenario healthy{
      {.replicas = 3, .stages = 3, .microbatches = 6, .recording = Recording::dump}};
  const Handicap stage{healthy.stage(2), {1, 1, 1}};
  const Scenario heavy = healthy.with({stage});
  const Slowdown alone = heavy.pace().slowdowns.at(0);
  CHECK(mentions(alone, "the pipeline stage of ranks 6-8"));
  CHECK(mentions(alone, "rebalance"));

  SUBCASE("the rank is slower still") {
    const Scenario both = healthy.with({stage, {{1}, {3, 3, 3}}});
    const std::vector<Slowdown> found = both.pace().slowdowns;
    REQUIRE(found.size() == 2);
    CHECK(found[0].culprits == RankSet{1});
    CHECK(std::abs(found[0].lost_share - both.saving_as(heavy)) < 0.03);
    CHECK_FALSE(mentions(found[0], "stage"));
    CHECK(found[1].culprits == stage.ranks);
    CHECK(mentions(found[1], "on top of"));
    CHECK(std::abs(found[0].lost_share + found[1].lost_share - both.saving_as(healthy)) < 0.03);
  }
  SUBCASE("each hides the other") {
    Scenario level = healthy;
    level.layout.microbatches = 16;
    const Scenario both = level.with({stage, {{1}, {1, 1, 1}}});
    const std::vector<Slowdown> found = both.pace().slowdowns;
    REQUIRE(found.size() == 1);
    CHECK(mentions(found[0], "rank 1 and the pipeline stage of ranks 6-8"));
    CHECK(std::abs(found[0].lost_share - both.saving_as(level)) < 0.03);
  }
  SUBCASE("the sequences are uneven too") {
    Scenario both = heavy;
    both.layout = {.replicas = 8, .stages = 2, .microbatches = 2, .recording = Recording::dump};
    both.handicaps = {{both.stage(1), {1, 1, 1}}};
    both.unevenness = 0.9;
    const std::vector<Slowdown> found = both.pace().slowdowns;
    REQUIRE(found.size() == 2);
    CHECK(found[0].culprits == both.stage(1));
    CHECK(found[1].cause == SlowCause::uneven_work);
    CHECK(std::abs(found[0].lost_share + found[1].lost_share -
                   both.saving_as({both.layout, {}, 0.9, 0, true})) < 0.03);
  }
}

TEST_CASE("a wait in a call that was not recorded does not make a slow rank's victims slow") {
  const Scenario healthy{
      {.replicas = 4, .stages = 2, .microbatches = 4, .recording = Recording::dump}};
  std::vector<Snapshot> hosts = healthy.with({{{0}, {2, 2, 2}}}).run().snapshots();
  for (const Rank rank : healthy.stage(1)) {
    Communicator& replicas = hosts.at(rank).processes[0].trace.communicators.at(2);
    replicas.collectives.clear();
    replicas.collective_count = 0;
  }
  CHECK(diagnose(hosts).job.pace.slowdowns.at(0).culprits == RankSet{0});
}

TEST_CASE("one light stage does not make the others heavy") {
  const Scenario job{{.replicas = 2, .stages = 4, .microbatches = 8}};
  CHECK(job.with({{job.stage(0), {-0.25, -0.25, -0.25}}}).pace().slowdowns.empty());
}

TEST_CASE("a step of a pipeline is the user's step, however many microbatches it has") {
  for (const int tensor : {1, 2}) {
    const Scenario job{{tensor, 2, 3, 4, 40, true, Recording::dump}};
    for (const RankPace& rank : job.pace().ranks)
      CHECK(static_cast<double>(rank.step.value_or(0)) == doctest::Approx(40).epsilon(0.03));
  }
}
