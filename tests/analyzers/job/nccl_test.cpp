// Jobs that are known only from NCCL's memory, or from communicators that no c10d group accounts
// for.
#include "analyzers/job/nccl_census.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

NcclEnd nccl_end(const std::string& name, int group_rank, int size, std::uint64_t all_reduces) {
  return {.name = name,
          .group_rank = group_rank,
          .size = size,
          .counts = {0, 0, 0, 0, all_reduces},
          .still = 5};
}

Frame native_frame(const std::string& function, const std::string& library) {
  return {.file = library, .function = function, .native = true};
}

// A process of a C++ program, which waits for its GPU.
Process native_rank(int pid, std::vector<NcclEnd> ends) {
  Process process{.pid = pid, .parent_pid = 50, .command = {"./train"}, .state = RunState::running};
  process.threads = {
      {.tid = pid,
       .state = RunState::running,
       .native = {native_frame("cudaStreamSynchronize", "/lib/libcudart.so.13"),
                  {.file = "/home/me/train.cpp", .line = 30, .function = "main", .native = true}}}};
  process.nccl = {.ends = std::move(ends)};
  process.idle = 5;
  return process;
}

void put_to_sleep(Process& process) {
  Thread& thread = process.threads.front();
  thread.state = RunState::sleeping;
  thread.native.edit().front() = native_frame("sleep", "/lib/libc.so.6");
}

// Four ranks, each on a host of its own, in their ninth all_reduce of a ring.
struct RingOfHosts {
  std::vector<Snapshot> hosts;

  RingOfHosts() {
    for (int rank = 0; rank < 4; ++rank) {
      NcclEnd end = nccl_end("ring", rank, 4, 9);
      NcclLink link{.interface = "eth0",
                    .steps = 100,
                    .has_work = true,
                    .kind = OpKind::all_reduce,
                    .seq = 9,
                    .gpu_has_begun = true};
      end.links = {link, link};
      end.links[0].sender = end.links[1].receiver = rank;
      end.links[0].receiver = (rank + 1) % 4;
      end.links[1].sender = (rank + 3) % 4;
      end.links[0].sends = end.links[0].awaits_network = end.links[1].awaits_network = true;
      hosts.push_back({.host = "node" + std::to_string(rank),
                       .taken_at = snapshot_time,
                       .stall_after = 4,
                       .processes = {native_rank(100, {end})}});
    }
  }

  Process& process(Rank rank) { return hosts[rank].processes[0]; }
  NcclEnd& end(Rank rank) {
    return process(rank).nccl.value().ends[0];
  }  // NOLINT(bugprone-unchecked-optional-access)
  NcclLink& out(Rank rank) { return end(rank).links[0]; }
  [[nodiscard]] Finding root_cause() const { return diagnose(hosts).job.root_cause(); }
};

Snapshot one_host(std::vector<Process> processes) {
  return {.host = "node0",
          .taken_at = snapshot_time,
          .stall_after = 4,
          .processes = std::move(processes)};
}

TEST_CASE("a count without kinds shows who is behind, unless a graph may have frozen it") {
  std::vector<Process> ranks;
  for (int rank = 0; rank < 3; ++rank) {
    NcclEnd end = nccl_end("old", rank, 3, 0);
    end.counts.push_back(rank == 1 ? 8 : 9);
    ranks.push_back(native_rank(100 + rank, {end}));
  }
  put_to_sleep(ranks[1]);
  const Snapshot behind = one_host(ranks);
  CHECK(diagnose({&behind, 1}).job.root_cause().culprits == RankSet{1});
  CHECK_FALSE(diagnose({&behind, 1}).job.waits.empty());

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
  for (Process& rank : ranks) rank.nccl.value().ends[0].has_graphs = true;
  const Snapshot frozen = one_host(ranks);
  CHECK(diagnose({&frozen, 1}).job.waits.empty());
}

TEST_CASE("a link is bad only where a sent step has not arrived") {
  RingOfHosts ring;
  CHECK(ring.root_cause().culprits.empty());

  ring.out(3).steps += 2;
  const Finding finding = ring.root_cause();
  CHECK(finding.cause == Cause::transport_stall);
  CHECK(finding.culprits == RankSet{0, 3});
  CHECK(says(finding, "from rank 3 (eth0 on node3) to rank 0 (eth0 on node0)"));
}

TEST_CASE("a host that is cut off comes first") {
  RingOfHosts ring;
  ring.out(1).steps += 2;
  ring.out(2).steps += 2;
  CHECK(ring.root_cause().hosts.front() == "node2");
  CHECK(says(ring.root_cause(), "begin or end at rank 2"));
}

TEST_CASE("data that has not arrived is no fault of the link") {
  RingOfHosts ring;
  ring.out(1).steps += 2;
  SUBCASE("if the receiver is stopped") {
    ring.process(2).state = RunState::stopped;
    CHECK(ring.root_cause().cause == Cause::rank_stopped);
  }
  SUBCASE("if the sender's proxy has ended with an error") { ring.end(1).result = 6; }
  SUBCASE("if the network has none of it") { ring.out(1).awaits_network = false; }
  SUBCASE("if the ends were seen only once") { ring.end(2).still = 0; }
  SUBCASE("if the receiver has no room for it") { ring.end(2).links[1].awaits_network = false; }
  CHECK(!says(ring.root_cause(), "data is stuck"));
}

TEST_CASE("a bad link explains a rank that has launched fewer calls") {
  RingOfHosts ring;
  ring.out(1).steps += 2;
  for (const Rank rank : {1, 2, 3}) ring.end(rank).counts.back() += 3;
  put_to_sleep(ring.process(0));
  CHECK(ring.root_cause().culprits == RankSet{1, 2});
}

TEST_CASE("ranks of hosts that were not seen are absent, and no link is blamed") {
  RingOfHosts ring;
  ring.out(1).steps += 2;
  ring.hosts.resize(2);
  CHECK(ring.root_cause().cause == Cause::rank_absent);
  CHECK(ring.root_cause().culprits == RankSet{2, 3});
}

TEST_CASE("two native jobs of one parent stay apart") {
  const Snapshot host = one_host(
      {native_rank(100, {nccl_end("a", 0, 2, 5)}), native_rank(101, {nccl_end("b", 1, 2, 7)}),
       native_rank(102, {nccl_end("a", 1, 2, 5)}), native_rank(103, {nccl_end("b", 0, 2, 7)})});
  const Diagnosis diagnosis = diagnose({&host, 1});
  REQUIRE(diagnosis.other_jobs.size() == 1);
  CHECK(diagnosis.job.ranks[0].process->pid == 103);
  CHECK(diagnosis.job.ranks[1].process->pid == 101);
}

TEST_CASE("a launcher's ranks count before NCCL's, unless its processes share one") {
  Snapshot host = one_host(
      {native_rank(100, {nccl_end("a", 1, 2, 5)}), native_rank(101, {nccl_end("a", 0, 2, 4)})});
  put_to_sleep(host.processes[1]);
  host.processes[0].environment = {{"PMI_RANK", "0"}, {"PMI_SIZE", "2"}};
  host.processes[1].environment = {{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}};
  CHECK(diagnose({&host, 1}).job.root_cause().culprits == RankSet{1});

  host.processes[1].environment = host.processes[0].environment;
  CHECK(diagnose({&host, 1}).job.root_cause().culprits == RankSet{0});
}

TEST_CASE("a process that drives two GPUs is two ranks") {
  NcclEnd second = nccl_end("a", 1, 2, 4);
  second.device = 1;
  const Snapshot host = one_host({native_rank(100, {nccl_end("a", 0, 2, 5), second})});
  const JobDiagnosis job = diagnose({&host, 1}).job;
  CHECK(job.ranks.size() == 2);
  CHECK(says(job.root_cause(), "for rank 0 but not for rank 1"));
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("a rank's GPU is known by its number in its own world, not in the report") {
  NcclEnd second = nccl_end("a", 1, 2, 4);
  second.device = 1;
  const Process process = native_rank(100, {nccl_end("a", 0, 2, 5), second});
  const std::vector<const NcclEnd*> ends =
      nccl_ends_of({.rank = 3, .world_size = 2, .process = &process, .own_rank = 1});
  REQUIRE(ends.size() == 1);
  CHECK(ends[0]->device == 1);
}

TEST_CASE("a group that c10d opened on a store of its own is no bare communicator") {
  Process process{.pid = 100};
  process.trace.source = TraceSource::shim;
  Communicator end{.name = "00000000000000ab", .backend = "nccl", .size = 2, .group_rank = 0};
  const auto holders = [&] {
    process.trace.communicators = {end};
    const Snapshot host = one_host({process});
    return NcclCensus{{&host, 1}}.holders(end.name).size();
  };
  CHECK(holders() == 1);

  end.name = "weight_updates";
  end.venue = Venue{"node0", 29600};
  CHECK(holders() == 0);
}

TEST_CASE("a twin is taken for the missing rank only if the numbers fit") {
  Snapshot host = one_host({native_rank(100, {nccl_end("a", 0, 3, 0)}), native_rank(101, {})});
  host.processes[0].nccl.value().ends[0].state =
      CommunicatorState::creating;  // NOLINT(bugprone-unchecked-optional-access)
  put_to_sleep(host.processes[1]);
  const JobDiagnosis job = diagnose({&host, 1}).job;
  CHECK(job.ranks.size() == 1);
  CHECK(job.root_cause().cause == Cause::rendezvous);
  CHECK(job.root_cause().culprits == RankSet{1, 2});
}

TEST_CASE("beside c10d, a communicator has the ranks of the default group") {
  JobBuilder job{3};
  job.all().barrier(10).sleeping(40);
  for (const Rank rank : {0, 1, 2})
    job.process(rank).nccl = {.ends = {nccl_end("a", 2 - rank, 3, rank == 0 ? 9 : 10)}};
  CHECK(job.root_cause().culprits == RankSet{0});
  CHECK(says(job.root_cause(), "all_reduce #10 in group a"));
}

TEST_CASE("a communicator into another job accuses no rank of this one") {
  JobBuilder job{2};
  job.all().barrier(10);
  job.ranks({0}).sleeping(40);
  job.ranks({1}).barrier(41).waiting();
  job.process(0).nccl = {.ends = {nccl_end("sync", 0, 2, 3)}};
  job.process(0).threads.front().native = {
      native_frame("cudaStreamSynchronize", "/lib/libcudart.so.13")};
  JobBuilder server{1};
  server.all().barrier(10).sleeping(7);
  server.snapshot.host = "server";
  server.process(0).environment["TORCHELASTIC_RUN_ID"] = "server";
  server.process(0).nccl = {.ends = {nccl_end("sync", 1, 2, 2)}};
  const std::vector<Snapshot> hosts{job.snapshot, server.snapshot};

  const Finding finding = diagnose(hosts).job.root_cause();
  CHECK(finding.cause == Cause::rank_absent);
  CHECK(finding.culprits.empty());
  CHECK(says(finding, "on server, of another job, and has made 2 collectives"));
}

TEST_CASE("recorded communicators that are no world give the ranks, by the widest") {
  JobBuilder job{3, "nccl"};
  job.all().all_reduce(8, 10);
  job.ranks({0, 2}).all_reduce(8, 10).queued(1).waiting_for_stream(11);
  job.ranks({1}).sleeping(40);
  job.all().with([](Process& process) {
    process.environment.clear();
    process.trace.store.reset();
    Communicator& only = process.trace.communicators.front();
    only.name = "00000000000000ab";
    only.is_world = false;
    Communicator own{.name = "0000000000000" + std::to_string(process.pid),
                     .backend = "nccl",
                     .size = 1,
                     .group_rank = 0};
    process.trace.communicators.push_back(std::move(own));
  });
  CHECK(job.diagnosis().world_size == 3);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("no proof rests on a rank whose end of a communicator is not recorded") {
  JobBuilder job{3, "nccl"};
  job.all().all_reduce(8, 10);
  job.ranks({0, 1})
      .in_group("00000000000000ab", {0, 1, 2})
      .all_reduce(8, 20)
      .queued(1)
      .waiting_for_stream(21);
  job.ranks({2}).barrier(30).waiting();
  REQUIRE(job.diagnosis().verdict == Verdict::deadlock);

  job.ranks({0, 1}).with([](Process& process) { process.trace.communicators.back().members = {}; });
  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("ends that cannot be are ignored") {
  NcclEnd short_counts = nccl_end("a", 0, 2, 5);
  short_counts.counts.pop_back();
  const Snapshot host =
      one_host({native_rank(100, {short_counts, nccl_end("b", 7, 2, 5), nccl_end("c", -1, 2, 5),
                                  nccl_end("d", 0, 1 << 30, 5)})});
  CHECK(diagnose({&host, 1}).job.verdict == Verdict::unknown);
}

}  // namespace
}  // namespace ddpdiag::testing
