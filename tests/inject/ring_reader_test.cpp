#include <doctest/doctest.h>
#include <sys/stat.h>

#include <random>

#include "tests/support/fake_ring.h"

using namespace ddpdiag;
using testing::FakeRing;

TEST_CASE_FIXTURE(FakeRing, "a file that is not a whole ring is left out with a sentence") {
  std::string cause;
  SUBCASE("foreign") {
    write_at(0, "#!/bin/sh", 9);
    cause = "is not a ring.";
  }
  SUBCASE("newer") {
    const std::uint32_t version = 99;
    write_at(offsetof(ring::Header, version), &version, sizeof version);
    cause = "has format version 99";
  }
  SUBCASE("of no release") {
    const std::uint32_t version = 2;
    write_at(offsetof(ring::Header, version), &version, sizeof version);
    cause = "has format version 2";
  }
  SUBCASE("truncated") {
    std::filesystem::resize_file(path(), sizeof(ring::File) / 4);
    cause = "is cut short";
  }
  SUBCASE("a pipe") {
    std::filesystem::remove(path());
    mkfifo(path().c_str(), 0600);
    cause = "is not a ring of its folder's owner";
  }
  SUBCASE("a link") {
    std::filesystem::rename(path(), path() + ".moved");
    std::filesystem::create_symlink(path() + ".moved", path());
    cause = "cannot read the ring";
  }
  std::vector<std::string> gaps;
  CHECK(read(gaps).empty());
  REQUIRE(gaps.size() == 1);
  CHECK(gaps[0].find(cause) != std::string::npos);
  CHECK(gaps[0].find(path()) != std::string::npos);
}

TEST_CASE_FIXTURE(FakeRing, "a ring whose header is still being written is not an error") {
  const std::uint64_t blank = 0;
  write_at(0, &blank, sizeof blank);
  std::vector<std::string> gaps;
  CHECK(read(gaps).empty());
  CHECK(gaps.empty());
}

TEST_CASE_FIXTURE(FakeRing, "whatever is read from a damaged ring refers only to what exists") {
  std::mt19937 random{1};
  int accepted = 0;
  for (int round = 0; round < 100; ++round) {
    std::vector<std::uint8_t> edits(2000);
    for (std::uint8_t& byte : edits) byte = static_cast<std::uint8_t>(random());
    corrupt(edits);
    std::vector<std::string> gaps;
    for (const RecordedProcess& recorded : read(gaps)) {
      ++accepted;
      const Trace& trace = recorded.process.trace;
      for (const Model& model : trace.models) {
        CHECK(model.communicator < std::ssize(trace.communicators));
      }
      for (const Communicator& group : trace.communicators) {
        CHECK((group.group_rank >= -1 && (group.size == 0 || group.group_rank < group.size)));
        CHECK((group.members.empty() || std::ssize(group.members) == group.size));
        for (const Call& call : group.collectives) CHECK(call.site < trace.sites.size());
      }
    }
  }
  CHECK(accepted > 10);
}
