#include <fmt/core.h>

#include <iterator>
#include <sstream>

#include "analyzers/explain/difference_words.h"
#include "analyzers/libraries/command_line.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

// The last rank sleeps while the others wait for it. All run `python -u train.py`.
class StaleJob : public JobBuilder {
 public:
  explicit StaleJob(int size) : JobBuilder{size}, odd_{size - 1} {
    all().all_reduce(1, 10);
    for (Rank rank = 0; rank < odd_; ++rank) ranks({rank}).barrier(20).waiting();
    ranks({odd_}).sleeping(15);
    give("", "");
  }

  void give(Rank rank, const std::string& arguments) {
    std::istringstream words{"/usr/bin/python3 -u train.py " + arguments};
    process(rank).command.assign(std::istream_iterator<std::string>{words}, {});
    process(rank).environment["RANK"] = std::to_string(rank);
  }
  StaleJob& give(const std::string& usual, const std::string& own) {
    for (Rank rank = 0; rank <= odd_; ++rank) give(rank, rank == odd_ ? own : usual);
    return *this;
  }

  [[nodiscard]] std::string sentence() const {
    return difference_sentence(find_jobs(build()).at(0), {odd_});
  }

 private:
  Rank odd_;
};

std::string told_of(int size, const std::string& usual, const std::string& own) {
  const std::string sentence = StaleJob{size}.give(usual, own).sentence();
  return sentence.empty() ? "" : sentence.substr(sentence.find(" has ") + 5);
}

TEST_CASE("an argument that the culprit alone was given is in its finding") {
  StaleJob job{4};
  job.give("--lr 0.1 --metrics.log_freq 4", "--metrics.log_freq=3 --lr 0.1");
  CHECK(says(job.root_cause(),
             "Unlike ranks 0-2, rank 3 has `--metrics.log_freq 3` instead of `4`."));
}

TEST_CASE("arguments are compared in each of their usual forms") {
  CHECK(told_of(2, "--compile", "") == "no `--compile`.");
  CHECK(told_of(2, "", "--skip 2 5") == "`--skip 2 5`.");
  CHECK(told_of(2, "--clip -1", "--clip -2") == "`--clip -2` instead of `-1`.");
  CHECK(told_of(2, "--lr 1 model.depth=4", "--lr 1 model.depth=6") ==
        "`model.depth=6` instead of `4`.");
  CHECK(told_of(2, "new.yaml", "old.yaml") == "argument `old.yaml` instead of `new.yaml`.");
  CHECK(told_of(2, "--n 4", "--n 4 --n 3") == "`--n 4 --n 3` instead of `4`.");
  CHECK(told_of(2, "--lora_rank 8", "--lora_rank 16") == "`--lora_rank 16` instead of `8`.");
  CHECK(told_of(3, "--mode ***", "--mode ***#2") == "another value of `--mode`.");
  CHECK(told_of(3, "--seed 7", "--seed 8") == "`--seed 8` instead of `7`.");
}

TEST_CASE("nothing is said of what differs by design") {
  CHECK(told_of(3, "--node_rank 0 --master-port 80", "--node_rank 5 --master-port 81").empty());
  CHECK(told_of(2, "--name run0.json --part 0", "--name run1.json --part 1").empty());
  CHECK(told_of(2, "--seed 42", "--seed 43").empty());
  CHECK(told_of(2, "--mode ***", "--mode ***#2").empty());

  StaleJob each{3};
  for (const Rank rank : {0, 1, 2}) each.give(rank, fmt::format("--offset {}", 100 * rank + 5));
  CHECK(each.sentence().empty());

  StaleJob roles{3};
  roles.give("--batch 8", "--replicas 2").process(2).command[2] = "server.py";
  CHECK(roles.sentence().empty());

  StaleJob starter{3};
  starter.give("hydra.run.dir=/runs", "");
  for (const Rank rank : {0, 1}) starter.process(rank).parent_pid = starter.process(2).pid;
  CHECK(starter.sentence().empty());
}

TEST_CASE("nothing is said of a setting that a peer shares, or that was not seen") {
  StaleJob job{4};
  job.give("--n 4", "--n 3").give(1, "--n 3");
  CHECK(job.sentence().empty());

  CHECK(told_of(3, "--a 1 --n 40 --b 2", fmt::format("--a 1 --n {}", cut_short)).empty());

  StaleJob gone{3};
  for (const Rank rank : {0, 1}) gone.process(rank).environment["NCCL_ALGO"] = "Ring";
  CHECK(gone.sentence() == "Unlike ranks 0-1, rank 2 has no `NCCL_ALGO=Ring`.");
  gone.ranks({2}).exited(0);
  CHECK(gone.sentence().empty());
}

TEST_CASE("hidden values are not compared between hosts, which number them apart") {
  StaleJob job{3};
  job.give("--mode ***#2", "--mode ***");
  Job found = std::move(find_jobs(job.build()).at(0));
  REQUIRE_FALSE(difference_sentence(found, {2}).empty());
  const Snapshot elsewhere{.host = job.snapshot.host};
  found.members.back().snapshot = &elsewhere;
  CHECK(difference_sentence(found, {2}).empty());
}

TEST_CASE("versions and variables are compared, where they are known") {
  StaleJob job{4};
  for (const Rank rank : {0, 2, 3}) {
    Process& process = job.process(rank);
    process.torch_version = rank == 3 ? "2.9.0" : "2.10.0";
    process.nccl_version = rank == 3 ? "2.26.2" : "2.27.3";
    process.environment["CUDA_VISIBLE_DEVICES"] = rank == 3 ? "7" : "0";
  }
  job.process(1).torch_version.clear();
  job.process(3).environment["NCCL_PROTO"] = "LL";
  CHECK(job.sentence() ==
        "Unlike ranks 0, 2, rank 3 has NCCL 2.26.2 instead of 2.27.3, PyTorch 2.9.0 instead of "
        "2.10.0 and `NCCL_PROTO=LL`.");
}

TEST_CASE("a copy of the program is compared by its text, not by its folder") {
  StaleJob job{3};
  const auto move = [](Stack& stack) {
    for (Frame& frame : stack.edit()) {
      if (frame.file == script) frame.file = "/old/train.py";
    }
  };
  std::ranges::for_each(job.process(2).trace.sites.edit(), move);
  move(job.process(2).threads.front().python);
  job.snapshot.sources.digests = {{script, 1}, {"/old/train.py", 1}};
  CHECK(job.sentence().empty());
  job.snapshot.sources.digests[script] = 2;
  CHECK(job.sentence() == "Unlike ranks 0-1, rank 2 has other code in train.py.");
}

TEST_CASE("where two sides are accused alike, their arguments are still compared") {
  JobBuilder job{2};
  job.ranks({0}).all_reduce(32, 10).waiting();
  job.ranks({1}).all_reduce(64, 10).waiting();
  job.process(0).command = {"python", "train.py", "--width", "32"};
  job.process(1).command = {"python", "train.py", "--width", "64"};
  REQUIRE(job.root_cause().culprits == RankSet{0, 1});
  CHECK(says(job.root_cause(), "rank 1 has `--width 64` instead of `32`"));
}

}  // namespace
}  // namespace ddpdiag::testing
