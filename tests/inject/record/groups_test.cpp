#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;
using testing::TestRing;

TEST_CASE_FIXTURE(TestRing,
                  "thousands of short-lived groups reuse slots and keep their own calls") {
  constexpr int total = 5000;
  all_reduce(open("kept"));
  for (int index = 0; index < total; ++index) {
    ring::Group& group = open("brief");
    all_reduce(group, index);
    set_group_state(recorder, &group, ring::GroupState::closed);
  }

  const Process read = process();
  CHECK(read.gaps.empty());
  REQUIRE(read.trace.communicators.size() == ring::group_capacity);
  CHECK(read.trace.communicators.front().name == "kept");
  CHECK(read.trace.communicators.back().ordinal == total - 1);
  for (const Communicator& brief : std::span{read.trace.communicators}.subspan(1)) {
    REQUIRE(brief.collectives.size() == 1);
    CHECK(brief.collectives[0].op.count == brief.ordinal);
    CHECK(brief.site_counts.at(0).count == 1);
  }
}

TEST_CASE_FIXTURE(TestRing, "one open group too many is refused, and the report is told") {
  for (std::uint32_t index = 0; index < ring::group_capacity; ++index) open("open");

  CHECK(open_group(recorder, {.name = "extra"}) == nullptr);
  CHECK(process().gaps.at(0).starts_with("More than 512 groups"));
}

TEST_CASE_FIXTURE(TestRing, "members that are too irregular to keep are unknown, not cut short") {
  NewGroup group{.name = "squares", .size = 100};
  for (int index = 0; index < group.size; ++index) group.members.append(index * index);
  open_group(recorder, group);

  CHECK(communicator().size == 100);
  CHECK(communicator().members.empty());
}
