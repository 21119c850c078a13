#include <csignal>

#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// Two ranks in calls that disagree, each on a host of its own, whose store is at `master`.
std::vector<Snapshot> mismatch_on_two_hosts(const std::string& master) {
  JobBuilder job{2};
  job.ranks({0}).all_reduce(8, 20).waiting();
  job.ranks({1}).all_reduce(9, 20).waiting();
  std::vector<Snapshot> hosts{job.snapshot, job.snapshot};
  hosts[1].host = "node2";
  for (const Rank rank : {0, 1}) {
    hosts[rank].processes = {job.process(rank)};
    hosts[rank].processes[0].trace.store = Store{master, 29500, rank == 0, true, rank, 2};
  }
  return hosts;
}

void serve_store(Process& server, const std::string& address, int client_port) {
  server.sockets.push_back({.local_address = address, .local_port = 29500, .listening = true});
  server.sockets.push_back({address, 29500, address, client_port});
}

void open_side_group(Process& process, const std::string& name, int port, int place) {
  process.trace.communicators.push_back({.name = name,
                                         .backend = "gloo",
                                         .size = 3,
                                         .group_rank = place,
                                         .venue = Venue{"node1", port}});
}

// A child of each rank, in a world of their own.
void add_helper_world(JobBuilder& job, const std::function<void(Ranks, Rank)>& behave) {
  const auto size = static_cast<int>(job.snapshot.processes.size());
  JobBuilder helpers{size};
  for (Rank rank = 0; rank < size; ++rank) {
    Process& helper = helpers.process(rank);
    helper.parent_pid = std::exchange(helper.pid, 200 + rank);
    helper.started_at = 920;
    helper.trace.communicators[0].created_at = 925;
    behave(helpers.ranks({rank}).barrier(70).sleeping(71), rank);
    job.snapshot.processes.push_back(helper);
  }
}

}  // namespace

TEST_CASE("hosts are of one job only on evidence that they met") {
  std::vector<Snapshot> hosts = mismatch_on_two_hosts("127.0.0.1");
  Process& first = hosts[0].processes[0];
  Process& second = hosts[1].processes[0];
  const auto job = [&] { return diagnose(hosts).job; };

  SUBCASE("an equal port and name prove nothing") {
    CHECK(job().verdict == Verdict::stalled);
    CHECK(job().unknowns.at(0).starts_with("These hosts were not seen to share"));
  }
  SUBCASE("loopback in two networks is two stores") {
    first.trace.network = 1;
    second.trace.network = 2;
    CHECK(job().ranks.size() == 1);
  }
  SUBCASE("loopback in one network is one store") {
    first.trace.network = second.trace.network = 1;
    CHECK(job().verdict == Verdict::deadlock);
  }
  SUBCASE("both ends of a connection to the store") {
    serve_store(first, "127.0.0.1", 40001);
    first.sockets.push_back({"127.0.0.1", 40001, "127.0.0.1", 29500});
    second.sockets.push_back({"127.0.0.1", 40002, "127.0.0.1", 29500});
    CHECK(job().verdict == Verdict::stalled);
    serve_store(first, "127.0.0.1", 40002);
    CHECK(job().verdict == Verdict::deadlock);
  }
  SUBCASE("any other connection between the hosts") {
    first.sockets = {{.local_port = 5000, .listening = true},
                     {"10.0.0.1", 5000, "10.0.0.2", 40002}};
    second.sockets = {{"10.0.0.2", 40002, "10.0.0.1", 5000}};
    CHECK(job().verdict == Verdict::deadlock);
  }
  SUBCASE("one step of a scheduler") {
    first.environment = second.environment = {{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "0"}};
    CHECK(job().verdict == Verdict::deadlock);
    second.environment["SLURM_JOB_ID"] = "8";
    CHECK(job().verdict == Verdict::stalled);
  }
}

TEST_CASE("a master's name means what it resolves to on each host") {
  std::vector<Snapshot> hosts = mismatch_on_two_hosts("master");
  hosts[0].addresses["master"] = hosts[1].addresses["master"] = {"10.0.0.1"};
  CHECK(diagnose(hosts).job.verdict == Verdict::deadlock);

  hosts[1].addresses["master"] = {"10.0.7.1"};
  CHECK(diagnose(hosts).job.ranks.size() == 1);
}

TEST_CASE("side groups with one name are told apart by their stores") {
  JobBuilder job{6};
  for (Rank rank = 0; rank < 6; ++rank)
    open_side_group(job.process(rank), "updates", 29600 + rank % 2, rank / 2);
  job.ranks({0, 1, 2, 3, 4}).in_group("updates").all_reduce(8, 20);
  job.ranks({1, 3}).waiting();
  job.ranks({5}).sleeping(30);

  CHECK(job.root_cause().culprits == RankSet{5});
  CHECK(job.root_cause().victims == RankSet{1, 3});
  CHECK(says(job.root_cause(), "group updates of ranks 1, 3, 5"));
}

TEST_CASE("a side group that is opened again for a new engine is not the one that was closed") {
  JobBuilder job{4};
  for (const Rank rank : {0, 1}) {
    open_side_group(job.process(rank), "updates", 29600, rank);
    job.process(rank).trace.communicators.back().state = CommunicatorState::closed;
    open_side_group(job.process(rank), "updates", 29600, rank);
    job.process(rank).trace.communicators.back().ordinal = 1;
  }
  open_side_group(job.process(3), "updates", 29600, 2);
  job.ranks({3}).in_group("updates").all_reduce(8, 20).waiting();
  job.ranks({0, 1}).sleeping(30);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("no proof rests on the NCCL calls of a rank that made some unrecorded") {
  JobBuilder job{2, "nccl"};
  job.ranks({0}).all_reduce(8, 20).queued(1).waiting_for_stream(21);
  job.ranks({1}).all_reduce(9, 20).queued(1).waiting_for_stream(21);
  CHECK(job.diagnosis().verdict == Verdict::deadlock);

  job.process(1).trace.lacks_nccl_calls = true;
  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("a side group's member that was not seen is no rank of the job") {
  JobBuilder job{3};
  open_side_group(job.process(0), "updates", 29600, 0);
  job.ranks({0}).in_group("updates").all_reduce(8, 20).waiting();
  job.ranks({1, 2}).barrier(21).waiting();

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::rank_absent);
  CHECK(job.root_cause().culprits.empty());
}

TEST_CASE("two side groups that are joined in opposite orders") {
  const auto finding = [](int second_place) {
    JobBuilder job{2};
    open_side_group(job.process(0), "stage0", 29600, 1);
    open_side_group(job.process(1), "stage1", 29601, second_place);
    job.ranks({0}).in_group("stage0").creating();
    job.ranks({1}).in_group("stage1").creating();
    return job.root_cause();
  };

  CHECK(finding(2).cause == Cause::group_creation_mismatch);
  CHECK(finding(2).culprits == RankSet{0, 1});
  // Neither could take the place that the other's group lacks.
  CHECK(finding(1).cause == Cause::rank_absent);
}

TEST_CASE("a rank whose ring lacks a group is not said to have never made it") {
  JobBuilder job{2};
  job.ranks({0}).in_group("1", {0, 1}).all_reduce(8, 20).waiting();
  job.ranks({1}).barrier(21).waiting();
  CHECK(job.diagnosis().verdict == Verdict::deadlock);

  job.process(1).trace.lacks_groups = true;
  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause != Cause::group_creation_mismatch);
}

TEST_CASE("a rank's helpers lead a report only with trouble of their own") {
  JobBuilder job{2};
  const auto is_about_ranks = [&] { return job.diagnosis().ranks.at(0).process->pid == 100; };

  SUBCASE("their ranks end them") {
    job.all().train_steps(3).exited(0);
    add_helper_world(job, [](Ranks helper, Rank rank) {
      helper.killed(SIGTERM, 989).with([&](Process& process) {
        process.sent_signal = SentSignal{SIGTERM, 100 + rank, 989};
      });
    });
    CHECK(job.diagnosis().verdict == Verdict::healthy);
    CHECK(is_about_ranks());
  }
  SUBCASE("one is slow while their ranks train") {
    job.all().train_steps(3).with([](Process& process) { process.idle = 0; });
    add_helper_world(job, [](Ranks helper, Rank rank) {
      if (rank == 0) helper.barrier(72).waiting();
    });
    CHECK(job.diagnosis().verdict == Verdict::healthy);
  }
  SUBCASE("they are idle while their ranks hang") {
    job.ranks({0}).barrier(20).waiting();
    job.ranks({1}).sleeping(21);
    add_helper_world(job, [](const Ranks&, Rank) {});
    CHECK(job.root_cause().culprits == RankSet{1});
    CHECK(is_about_ranks());
  }
  SUBCASE("they deadlock while their ranks train") {
    job.all().train_steps(3).with([](Process& process) { process.idle = 0; });
    add_helper_world(job,
                     [](Ranks helper, Rank rank) { helper.all_reduce(8 + rank, 72).waiting(); });
    CHECK(job.diagnosis().verdict == Verdict::deadlock);
    CHECK_FALSE(is_about_ranks());
  }
}

TEST_CASE("a world with reversed ranks is given pair by pair") {
  JobBuilder job{3};
  job.all().barrier(10);
  for (const Rank rank : {0, 1, 2}) {
    Trace& trace = job.process(rank).trace;
    Communicator next = trace.communicators.front();
    trace.communicators.front().state = CommunicatorState::closed;
    trace.communicators.front().venue = Venue{"node1", 29500};
    next.ordinal = 1;
    next.group_rank = 2 - rank;
    next.created_at += 10;
    next.venue = Venue{"node1", 29600};
    trace.communicators.push_back(next);
    trace.store = Store{"node1", 29600, rank == 2, true, 2 - rank, 3};
  }
  job.all().sleeping(30);

  CHECK(job.diagnosis().unknowns.at(0) ==
        "The job has several worlds. Rank 0 here is rank 2 in its own, 2 is 0.");
}
