#include "analyzers/libraries/mesh.h"

#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

void add_dimension(JobBuilder& job, const std::string& description,
                   const std::vector<std::vector<Rank>>& groups) {
  for (const std::vector<Rank>& members : groups) {
    const std::string name = std::to_string(job.process(members[0]).trace.communicators.size());
    job.ranks(RankSet{members}).in_group(name, members).with([&](Process& process) {
      process.trace.communicators.back().description = description;
    });
  }
}

JobBuilder two_stages_of_two_replicas() {
  JobBuilder job{8};
  add_dimension(job, "mesh_pp", {{0, 4}, {1, 5}, {2, 6}, {3, 7}});
  add_dimension(job, "mesh_dp", {{0, 2}, {1, 3}, {4, 6}, {5, 7}});
  add_dimension(job, "mesh_tp", {{0, 1}, {2, 3}, {4, 5}, {6, 7}});
  return job;
}

std::string coordinates_of_rank(JobBuilder& job, Rank rank) {
  return coordinates_text(coordinates_of(job.process(rank).trace));
}

Finding with_sleepers(const RankSet& sleepers) {
  JobBuilder job = two_stages_of_two_replicas();
  job.all().all_reduce(4, 10);
  job.ranks(RankSet{0, 1, 2, 3, 4, 5, 6, 7}.without(sleepers)).all_reduce(4, 10).waiting();
  job.ranks(sleepers).sleeping(12);
  return job.root_cause();
}

TEST_CASE("a rank has a coordinate for each dimension that is not made of others") {
  JobBuilder job = two_stages_of_two_replicas();
  add_dimension(job, "mesh_dp_tp", {{0, 1, 2, 3}, {4, 5, 6, 7}});
  add_dimension(job, "mesh_cp", {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}});
  CHECK(coordinates_of_rank(job, 5) == "pp=1 dp=0 tp=1");

  add_dimension(job, "mesh_tp", {{0, 1, 2, 3}, {4, 5, 6, 7}});
  CHECK(coordinates_of_rank(job, 5) == "pp=1 dp=0");
}

TEST_CASE("Megatron's groups give coordinates, and other descriptions none") {
  JobBuilder job{4};
  add_dimension(job, "EMBEDDING_GROUP", {{0, 2}, {1, 3}});
  CHECK(coordinates_of_rank(job, 2).empty());
  add_dimension(job, "TENSOR_MODEL_PARALLEL_GROUP", {{0, 1}, {2, 3}});
  add_dimension(job, "PIPELINE_MODEL_PARALLEL_GROUP", {{0, 2}, {1, 3}});
  CHECK(coordinates_of_rank(job, 2) == "pp=1 tp=0");
}

TEST_CASE("ranks are named by what holds of them") {
  CHECK(says(with_sleepers({5}), "rank 5 (pp=1 dp=0 tp=1) is sleeping"));
  CHECK(says(with_sleepers({4, 5, 6, 7}), "ranks 4-7 (stage 1) are sleeping"));
  CHECK(with_sleepers({4, 5, 6, 7}).rows.at(0).shared == "stage 0");
  CHECK(says(with_sleepers({2, 3, 6, 7}), "(replica 1) are"));
  CHECK(says(with_sleepers({6, 7}), "(stage 1, replica 1) are"));
  CHECK(says(with_sleepers({4, 5, 6}), "(in stage 1) are"));
  CHECK(says(with_sleepers({0, 7}), "ranks 0, 7 are"));
}

}  // namespace
}  // namespace ddpdiag::testing
