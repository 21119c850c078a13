#include "tool/collect/relay.h"

#include <doctest/doctest.h>

#include "tests/support/child.h"
#include "tool/system/clock.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

TEST_CASE("each request gets a snapshot of its own") {
  const WorkFolder folder;
  const Child run{[&] {
    for (int taken = 0;; usleep(1000)) {
      serve_snapshot_requests(folder.path(), [&] {
        return Snapshot{.host = std::to_string(++taken), .taken_at = monotonic_now()};
      });
    }
  }};
  CHECK(request_snapshot(folder.path(), 60).value_or(Snapshot{}).host == "1");
  CHECK(request_snapshot(folder.path(), 60).value_or(Snapshot{}).host == "2");
}

TEST_CASE("a request that nobody takes is withdrawn") {
  const WorkFolder folder;
  CHECK_FALSE(request_snapshot(folder.path(), 0).has_value());
  CHECK_FALSE(request_snapshot(folder / "missing", 0).has_value());
  CHECK(std::filesystem::is_empty(folder.path()));
}
