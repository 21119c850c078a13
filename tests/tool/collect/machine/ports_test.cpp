#include "tool/collect/machine/ports.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tool/collect/machine/mounts.h"

namespace ddpdiag {
namespace {

TEST_CASE("an InfiniBand port is judged by what changed since the first look") {
  const auto root =
      std::filesystem::temp_directory_path() / ("infiniband-" + std::to_string(getpid()));
  PortHistory history;
  const auto look = [&](const char* state, int downs, int errors, Seconds now) {
    const auto port = root / "mlx5_0/ports/1";
    std::filesystem::create_directories(port / "counters");
    std::ofstream{port / "state"} << state << '\n';
    std::ofstream{port / "counters/link_downed"} << downs << '\n';
    std::ofstream{port / "counters/symbol_error"} << errors << '\n';
    history.add_look(read_infiniband_ports(root), now);
    std::filesystem::remove_all(root);
    return history.readings();
  };
  CHECK(look("4: ACTIVE", 3, 100, 10).empty());

  const std::vector<Reading> flapped = look("4: ACTIVE", 5, 107, 20);
  REQUIRE(flapped.size() == 2);
  CHECK((flapped[0].sign == Sign::port_flapped && flapped[0].value == 2 && flapped[0].time == 20));
  CHECK((flapped[1].sign == Sign::port_errors && flapped[1].value == 7));

  const Reading down = look("1: DOWN", 6, 107, 30).at(0);
  CHECK(
      (down.sign == Sign::port_down && down.part == "mlx5_0" && down.timing == Timing::during_job));

  history = {};
  CHECK(look("1: DOWN", 0, 0, 40).at(0).timing == Timing::unknown);
}

TEST_CASE("a mount hides the one below it, and may have a blank in its name") {
  const std::vector<Mount> mounts = parse_mounts(
      "30 1 8:1 / /my\\040data rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
      "31 30 0:50 / /my\\040data ro - nfs4 server:/data ro\n"
      "cut short\n");
  REQUIRE(mounts.size() == 1);
  CHECK(mounts[0].point == "/my data");
  CHECK(mounts[0].type == "nfs4");
  CHECK(!mounts[0].is_writable);
}

}  // namespace
}  // namespace ddpdiag
