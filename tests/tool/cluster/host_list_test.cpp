#include "tool/cluster/remote/host_list.h"

#include <doctest/doctest.h>

#include "tool/system/file.h"

namespace ddpdiag {

TEST_CASE("Slurm's ranges keep their zeroes, and may come several to a name") {
  CHECK(parse_host_list("a,gpu[08-10,7]") == Hosts{"a", "gpu08", "gpu09", "gpu10", "gpu7"});
  CHECK(parse_host_list("r[1-2]n[1-2].lan") ==
        Hosts{"r1n1.lan", "r1n2.lan", "r2n1.lan", "r2n2.lan"});
}

TEST_CASE("slot counts and repeats are dropped, and IPv6 addresses are kept whole") {
  CHECK(parse_host_list("a:8, a:8 me@b fe80::1%eth0") == Hosts{"a", "me@b", "fe80::1%eth0"});
}

TEST_CASE("a host file may come from any launcher or editor") {
  CHECK(parse_host_file("\xef\xbb\xbf# nodes\r\n a slots=8\r\n\r\nb:4 # slow\rc") ==
        Hosts{"a", "b", "c"});
}

TEST_CASE("what a shell or ssh could take for more than a name is refused") {
  for (const char* list :
       {"$(id)", "a'b", "-x", "a[", "a[]", "a[2-1]", "a[x]", "a]", ":3", "a\x1b"}) {
    CHECK_THROWS_WITH_AS(parse_host_list(list), doctest::Contains{"not a host name"}, Error);
  }
  CHECK_THROWS_WITH_AS(parse_host_list("a[0-999999][0-999999]"), doctest::Contains{"more than"},
                       Error);
}

}  // namespace ddpdiag
