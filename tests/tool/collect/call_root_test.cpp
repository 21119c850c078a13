#include "tool/collect/recorder/call_root.h"

#include <doctest/doctest.h>

using namespace ddpdiag;

TEST_CASE("a root is read from a line only where it is one name or number") {
  CHECK(root_argument("broadcast(weights, src=owner)") == "owner");
  CHECK(root_argument("reduce(f(x, y), dst=2, op=SUM)") == "2");
  CHECK(root_argument("broadcast(weights, leader, group=pair)") == "leader");
  CHECK_FALSE(root_argument("broadcast(weights, src=owner + 1)").has_value());
  CHECK_FALSE(root_argument("broadcast(weights, src=ranks[0])").has_value());
  CHECK_FALSE(root_argument("broadcast(pad(x, 3), owner)").has_value());
  CHECK_FALSE(root_argument("broadcast(weights, group_src=owner)").has_value());
  CHECK_FALSE(root_argument("broadcast(").has_value());
}
