#include <random>

#include "analyzers/model/shape.h"
#include "inject/shared/packed_shape.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

using Sizes = std::vector<std::int64_t>;

Operation passing(const Sizes& sizes, OpKind kind = OpKind::all_reduce, int parts = 1) {
  Operation op{.kind = kind, .type = DataType::float32, .count = parts, .shape = pack_shape(sizes)};
  for (const std::int64_t size : sizes) op.count *= size;
  return op;
}

TEST_CASE("the usual shapes survive their packing") {
  for (const Sizes& sizes :
       {Sizes{4, 6}, Sizes{0, 4}, Sizes{1, 1}, Sizes{128'256, 16'384}, Sizes{131'072, 4, 16'384},
        Sizes{256, 3, 224, 224}, Sizes{8, 32, 8192, 128}, Sizes{2, 3, 16, 112, 112}})
    CHECK(passed_shape(passing(sizes), 4) == sizes);
}

TEST_CASE("a shape that does not fit gives its elements, and never another shape") {
  std::mt19937 random{27};
  int too_large = 0;
  for (int round = 0; round < 20'000; ++round) {
    Sizes sizes(random() % 8);
    for (std::int64_t& size : sizes)
      size = static_cast<std::int64_t>(
          random() % (2U << random() % std::min<std::size_t>(56 / sizes.size(), 30)));
    const Operation op = passing(sizes);
    too_large += op.shape == 0 && sizes.size() == 3 ? 1 : 0;
    REQUIRE(passed_shape(op, 2) == (op.shape != 0 ? sizes : Sizes{op.count}));
  }
  CHECK(too_large > 0);
}

TEST_CASE("an all_gather shows what each rank passed, not the gathered total") {
  JobBuilder job{3};
  job.ranks({0, 2}).call(passing({4, 8}, OpKind::all_gather, 3), call_site(9)).waiting();
  job.ranks({1}).call(passing({4, 6}, OpKind::all_gather, 3), call_site(9)).waiting();
  CHECK(job.root_cause().rows.at(0).arguments == "[4, 8] x float32");
  CHECK(job.root_cause().rows.at(1).arguments == "[4, 6] x float32");

  SUBCASE("and only the elements, for ranks that agree on no more") {
    job.process(2).trace.communicators[0].collectives.edit()[0].op =
        passing({8, 4}, OpKind::all_gather, 3);
    CHECK(job.root_cause().culprits == RankSet{1});
    CHECK(job.root_cause().rows.at(0).arguments == "32 x float32");
  }
}

}  // namespace
}  // namespace ddpdiag::testing
