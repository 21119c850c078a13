#include "analyzers/detail/details.h"

#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

Details look_at(const JobBuilder& job, const RankSet& ranks) {
  return details_of(job.build(), job.diagnosis(), ranks);
}

// The line of the first call after the parting, or 0 if it has made none since.
int line_after_parting(const RankDetail& rank) {
  return rank.in_step < rank.calls.size() ? rank.calls[rank.in_step].location->line : 0;
}

TEST_CASE("a rank's latest calls are listed in order over all of its groups") {
  JobBuilder job{2};
  for (int turn = 0; turn < 20; ++turn) {
    job.all().all_reduce(8, 10);
    job.all().in_group("1", {0, 1}).barrier(11);
  }
  const Details details = look_at(job, {1, 7});
  CHECK(details.unseen == RankSet{7});
  const RankDetail& rank = details.ranks.at(0);
  CHECK(rank.call_count == 40);
  REQUIRE(rank.calls.size() == 12);
  CHECK(rank.calls[10].group == "group 0");
  CHECK(rank.calls[11].group == "group 1");
  CHECK(rank.calls[11].call.seq == 20);
}

TEST_CASE("any rank of one side is compared with any of the other") {
  JobBuilder job{4};
  job.ranks({0, 1, 2}).train_steps(8).waiting();
  job.ranks({3}).train_steps(7).barrier(70).waiting();
  const Details details = look_at(job, {2, 3});
  CHECK(details.has_parted);
  CHECK(line_after_parting(details.ranks[0]) == 61);
  CHECK(line_after_parting(details.ranks[1]) == 70);
  CHECK_FALSE(look_at(job, {0, 2}).has_parted);
}

TEST_CASE("a rank that never came has made no call since the parting") {
  JobBuilder job{3};
  job.all().all_reduce(1, 10);
  job.ranks({0, 1}).in_group("1", {0, 1}).all_reduce(1, 12);
  job.ranks({2}).in_group("2", {2}).all_reduce(1, 12);
  job.ranks({0, 1}).barrier(20).waiting();
  job.ranks({2}).sleeping(15);
  const Details details = look_at(job, {1, 2});
  CHECK(details.has_parted);
  CHECK(line_after_parting(details.ranks[0]) == 20);
  CHECK(line_after_parting(details.ranks[1]) == 0);
}

TEST_CASE("stages part at the first transfer that has no partner") {
  JobBuilder job{2};
  job.ranks({0}).send(1, 10).send(1, 10).sleeping(12);
  job.ranks({1}).recv(0, 20).recv(0, 20).recv(0, 21).waiting();
  const Details details = look_at(job, {0, 1});
  CHECK(details.has_parted);
  CHECK(line_after_parting(details.ranks[0]) == 0);
  CHECK(line_after_parting(details.ranks[1]) == 21);
}

TEST_CASE("a wait for a third rank does not count as in step") {
  JobBuilder job{3};
  for (const Rank rank : {0, 1, 2}) job.ranks({rank}).recv((rank + 2) % 3, 13).waiting();
  const Details details = look_at(job, {0, 1});
  CHECK(details.has_parted);
  CHECK(line_after_parting(details.ranks[0]) == 13);
  CHECK(line_after_parting(details.ranks[1]) == 13);
}

TEST_CASE("ranks of different groups are lined up by their calls' numbers and lines") {
  JobBuilder job{4};
  job.all().barrier(3);
  job.ranks({0, 1}).in_group("1", {0, 1}).train_steps(32);
  job.ranks({2, 3}).in_group("2", {2, 3}).train_steps(30);
  const Details details = look_at(job, {0, 3});
  CHECK_FALSE(details.has_parted);
  for (const RankDetail& rank : details.ranks)
    CHECK(rank.calls.at(rank.in_step - 1).call.seq == 30);
}

TEST_CASE("a rank that is only ahead has not parted") {
  JobBuilder moving{2};
  moving.ranks({0}).train_steps(8).waiting();
  moving.ranks({1}).train_steps(7).computing(60);
  moving.all().with([](Process& process) { process.idle = 0.01; });
  CHECK_FALSE(look_at(moving, {0, 1}).has_parted);

  JobBuilder queued{3, "nccl"};
  queued.ranks({0}).train_steps(9).queued(2).waiting_for_stream(62);
  queued.ranks({1}).train_steps(8).queued(1).waiting_for_stream(62);
  queued.ranks({2}).train_steps(7).sleeping(50);
  CHECK_FALSE(look_at(queued, {0, 1}).has_parted);
}

TEST_CASE("ranks that ran on long after they parted show both ends of that time") {
  JobBuilder job{2, "nccl"};
  job.all().train_steps(10);
  job.ranks({0}).all_reduce(1, 65).train_steps(50).queued(51).waiting_for_stream(62);
  job.ranks({1}).train_steps(1).queued(1).waiting_for_stream(62);
  const RankDetail rank = look_at(job, {0, 1}).ranks.at(0);
  CHECK(line_after_parting(rank) == 65);
  CHECK(rank.calls.back().call.seq == 61);
  std::uint64_t seq = rank.calls.front().call.seq;
  for (const CallDetail& call : rank.calls) CHECK(call.call.seq == (seq += call.left_out + 1) - 1);
}

TEST_CASE("a worker that is at work comes first") {
  JobBuilder job{2};
  job.ranks({0}).barrier(20).waiting();
  job.add_worker(1, 15, {}, {"poll", Resource::pipe}).pid -= 1;
  job.add_worker(1, 15, {user_frame(7, "__getitem__")}, {"openat", Resource::file, "/data/21"});
  const RankDetail rank = look_at(job, {1}).ranks.at(0);
  REQUIRE(rank.workers.size() == 2);
  CHECK(rank.workers[0].threads.at(0).doing == "opening /data/21");
  CHECK_FALSE(rank.workers[1].threads.at(0).tells);
}

}  // namespace
}  // namespace ddpdiag::testing
