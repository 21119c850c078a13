#include "tool/report/recurrence.h"

#include <doctest/doctest.h>

#include <random>

namespace ddpdiag {
namespace {

std::string node_name(int number) { return "node" + std::to_string(number); }

// On `count` hosts from `first` on, with 8 ranks each. A host's fault, unless `bad` is negative.
PastRun run_on(int first, int count, int bad) {
  PastRun run{.world_size = 8 * count};
  for (int host = first; host < first + count; ++host) run.ranks_by_host[node_name(host)] = 8;
  if (bad >= 0) run.blamed_hosts = run.bad_hosts = {node_name(bad)};
  return run;
}

PastRun unexplained_run(int first, Rank culprit) {
  PastRun run = run_on(first, 8, -1);
  run.culprits = RankSet{culprit};
  run.blamed_hosts = {node_name(first + culprit / 8)};
  return run;
}

}  // namespace

TEST_CASE("a host is named once chance no longer explains it") {
  std::vector<PastRun> runs(3, run_on(0, 4, 2));
  runs.resize(20, run_on(0, 4, -1));
  CHECK(find_recurrences(runs).empty());  // One of four hosts is hit thrice in 1 of 16 lists.

  runs.push_back(run_on(0, 4, 2));
  runs.push_back(run_on(0, 4, 2));
  runs.push_back(run_on(0, 4, 1));
  const std::vector<Recurrence> found = find_recurrences(runs);

  REQUIRE(found.size() == 1);
  CHECK(found[0].host == "node2");
  CHECK(found[0].blamed == 5);
  CHECK(found[0].trials == 6);
  CHECK(found[0].expected == doctest::Approx(1.5));
  CHECK(found[0].p_value == doctest::Approx(4 * (6 * 3 + 1) / 4096.0));
}

TEST_CASE("among hosts that are alike, few lists name one, however unevenly they are used") {
  std::mt19937 random{1};
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  constexpr int lists = 200;
  int naming = 0;
  for (int list = 0; list < lists; ++list) {
    std::vector<PastRun> runs;
    for (int run = 0; run < 30; ++run) {
      const int first = below(2) * below(8);
      const int count = 1 << below(4);
      runs.push_back(run_on(first, count, below(3) == 0 ? -1 : first + below(count)));
    }
    naming += find_recurrences(runs).empty() ? 0 : 1;
  }
  CHECK(naming <= lists * recurrence_level);
}

TEST_CASE("jobs on one host are compared with those on the others") {
  std::vector<PastRun> runs(5, run_on(0, 1, 0));
  CHECK(find_recurrences(runs).empty());

  for (int run = 0; run < 15; ++run) runs.push_back(run_on(1 + run % 3, 1, -1));
  REQUIRE(find_recurrences(runs).size() == 1);
  CHECK(find_recurrences(runs)[0].host == "node0");
}

TEST_CASE("a GPU is named by the same test") {
  std::vector<PastRun> runs(3, run_on(0, 1, 0));
  for (PastRun& run : runs) run.bad_gpus = {{"node0", "0000:3b:00"}};
  REQUIRE(find_recurrences(runs).size() == 1);
  CHECK(find_recurrences(runs)[0].pci_address == "0000:3b:00");
  CHECK(find_recurrences(runs)[0].p_value == doctest::Approx(8.0 / 512));

  runs[0].bad_gpus[0].pci_address = "0000:5e:00";
  CHECK(find_recurrences(runs).empty());
}

TEST_CASE("trouble that may follow a rank is not laid on its usual host") {
  std::vector<PastRun> runs(6, unexplained_run(0, 0));
  REQUIRE(find_recurrences(runs).size() == 1);
  CHECK(find_recurrences(runs)[0].constant_ranks == RankSet{0});

  runs.push_back(unexplained_run(4, 0));
  CHECK(find_recurrences(runs).empty());

  runs.push_back(unexplained_run(0, 3));
  REQUIRE(find_recurrences(runs).size() == 1);
  CHECK(find_recurrences(runs)[0].constant_ranks.empty());
}

}  // namespace ddpdiag
