#include "tool/collect/ring_merge.h"

#include <doctest/doctest.h>

using namespace ddpdiag;

TEST_CASE("the ring knows the parent that started a process, so it shows an orphan") {
  Process seen{.pid = 5, .parent_pid = 1, .state = RunState::sleeping, .threads = {{.tid = 5}}};
  merge_ring(seen, {.parent_pid = 4, .threads = {{.tid = 5, .wait = Wait{}}, {.tid = 6}}});
  CHECK(seen.orphan);
  CHECK(seen.parent_pid == 4);
  REQUIRE(seen.threads.size() == 1);
  CHECK(seen.threads[0].wait.has_value());
}

TEST_CASE("a process that was killed while it exited died of the signal") {
  Process seen{.state = RunState::gone, .ending = Ending{.signal = 9, .time = 8}};
  merge_ring(seen, {.ending = Ending{.exit_code = 0, .time = 3}});
  CHECK(seen.ending.value_or(Ending{}).signal == 9);
}

TEST_CASE("ids of a container become ours") {
  RecordedProcess ring{{.pid = 2, .parent_pid = 1, .threads = {{.tid = 3}}}, 77};
  translate_ids(ring, {{{77, 1}, 101}, {{77, 2}, 102}, {{77, 3}, 103}, {{78, 2}, 999}});
  CHECK(ring.process.pid == 102);
  CHECK(ring.process.parent_pid == 101);
  CHECK(ring.process.threads[0].tid == 103);
}

TEST_CASE("after exec the later ring counts, and a reused pid is another process") {
  std::vector<RecordedProcess> rings{
      {{.pid = 5}, 1, 100, true}, {{.pid = 5, .command = {"later"}}, 1, 100}, {{.pid = 5}, 1, 200}};
  drop_replaced(rings);
  REQUIRE(rings.size() == 2);
  CHECK(rings[0].process.command == std::vector<std::string>{"later"});
}
