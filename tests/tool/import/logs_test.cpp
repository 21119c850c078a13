#include "tool/import/log/logs.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <csignal>

#include "tool/system/file.h"

namespace ddpdiag {
namespace {

std::string saved(const std::string& name) { return read_file("data/logs/" + name).value_or(""); }

std::vector<ImportedJob> jobs_in(std::initializer_list<std::string> logs) {
  LogReader reader;
  for (const std::string& log : logs) REQUIRE(reader.add(log));
  return std::move(reader).finish();
}

ImportedJob job_in(std::initializer_list<std::string> logs) {
  std::vector<ImportedJob> jobs = jobs_in(logs);
  REQUIRE(jobs.size() == 1);
  return jobs[0];
}

const Communicator& group(const ImportedJob& job, Rank rank, int index = 0) {
  return job.ranks.at(rank).process.trace.communicators.at(index);
}

Ending ending(const ImportedJob& job, Rank rank) {
  return job.ranks.at(rank).process.ending.value_or(Ending{});
}

std::string timeout(Rank rank, int group_rank, int seq) {
  return fmt::format(
      "[rank{}]:[E ProcessGroupNCCL.cpp:563] [Rank {}] Watchdog caught collective "
      "operation timeout: WorkNCCL(SeqNum={}, OpType=_ALLGATHER_BASE, NumelIn=2, "
      "NumelOut=8, Timeout(ms)=600000) ran for 600027 milliseconds\n",
      rank, group_rank, seq);
}

TEST_CASE("a watchdog's timeout gives the call, its site, and how far the other ranks were") {
  const ImportedJob job = job_in({saved("watchdog-2.14.log")});

  const Call& call = group(job, 2).collectives.at(0);
  CHECK(call.seq == 6);
  CHECK(call.op == Operation{.kind = OpKind::all_reduce, .count = 1024});
  CHECK(job.ranks.at(2).process.trace.site(call.site).back() ==
        Frame{"/src/train.py", 8, "<module>"});
  CHECK(group(job, 1).is_world);
  CHECK(group(job, 1).collective_count == 5);
  CHECK(job.ranks.at(1).process.pid == 24457);
}

TEST_CASE("an older watchdog names the group on a later line") {
  const ImportedJob job =
      job_in({timeout(5, 1, 70) + "[rank5]:[PG 3 Rank 1] Timeout at NCCL work: 70, last enqueued "
                                  "NCCL work: 72, last completed NCCL work: 69."});

  CHECK(group(job, 5).name == "3");
  CHECK(group(job, 5).collective_count == 72);
  CHECK(group(job, 5).collectives.at(0).op.count == 8);
}

TEST_CASE("calls that may be of different groups are not put in one") {
  const ImportedJob job = job_in({timeout(0, 0, 70) + timeout(2, 0, 71)});

  CHECK(job.ranks.at(0).process.trace.communicators.empty());
  CHECK(job.statements.at(1).text == "all_gather #71");
}

TEST_CASE("a silent death comes before the errors that it caused") {
  const ImportedJob job = job_in({saved("killed.log")});

  CHECK(ending(job, 1).signal == SIGKILL);
  CHECK(ending(job, 0).exit_code == 1);
  CHECK(ending(job, 1).time < ending(job, 0).time);
}

TEST_CASE("the summaries of two hosts may be interleaved") {
  const ImportedJob job =
      job_in({"0:   host      : a\n1:   host      : b\n"
              "0:   rank      : 3 (local_rank: 3)\n"
              "1:   rank      : 9 (local_rank: 1)\n"
              "0:   exitcode  : 1 (pid: 30)\n1:   exitcode  : -11 (pid: 90)\n"
              "0:   traceback : Traceback (most recent call last):\n"
              "1:   traceback : Signal 11 (SIGSEGV) received by PID 90\n"
              "0:     File \"t.py\", line 4, in f\n0:   KeyError: 2\n"
              "0: ======\n0:   later output\n"});

  CHECK(job.ranks.at(9).host == "b");
  CHECK(ending(job, 9).signal == SIGSEGV);
  const PythonException& raised = job.ranks.at(3).process.printed.exceptions.at(0).exception;
  CHECK(raised.type + ' ' + raised.message == "KeyError 2");
  CHECK(raised.raised_at == Stack{{"t.py", 4, "f"}});
}

TEST_CASE("runs are kept apart, in one file or in two") {
  CHECK(jobs_in({saved("killed.log") + saved("exception.log")}).size() == 2);
  CHECK(jobs_in({saved("killed.log"), saved("exception.log")}).size() == 2);
  CHECK(jobs_in({timeout(0, 0, 70), timeout(0, 0, 900)}).size() == 2);
  CHECK(jobs_in({timeout(0, 0, 70), timeout(1, 1, 70)}).size() == 1);
}

TEST_CASE("NCCL's log and both forms of ncclras show the same rank behind") {
  LogReader reader;
  SUBCASE("log") { CHECK(reader.add(saved("nccl-debug.log"))); }
  SUBCASE("text") { CHECK(reader.add(saved("ncclras.txt"))); }
  SUBCASE("JSON") { CHECK(reader.add(saved("ncclras.json"))); }
  const ImportedJob job = std::move(reader).finish().at(0);

  CHECK(job.world_size == 4);
  CHECK(job.ranks.at(3).process.pid == 4103);
  CHECK(group(job, 3).collective_count == 2);
  const Call& last = group(job, 0).collectives.back();
  CHECK(last.seq == 3);
  CHECK(last.op.kind == OpKind::all_reduce);
  CHECK(last.state == CallState::pending);
}

TEST_CASE("split communicators get their members") {
  CHECK(group(job_in({saved("nccl-debug.log")}), 3, 1).members == std::vector{1, 3});
}

TEST_CASE("a log that is cut anywhere invents no rank") {
  for (const char* name : {"watchdog-2.14.log", "exception.log", "nccl-debug.log", "ncclras.txt"}) {
    const std::string log = saved(name);
    Rank highest = -1;
    for (std::size_t cut = 0; cut < log.size(); cut += 37) {
      LogReader reader;
      reader.add(log.substr(0, cut));
      reader.add(log.substr(cut));
      for (const ImportedJob& job : std::move(reader).finish()) {
        if (!job.ranks.empty()) highest = std::max(highest, job.ranks.rbegin()->first);
      }
    }
    CHECK(highest == job_in({log}).ranks.rbegin()->first);
  }
}

}  // namespace
}  // namespace ddpdiag
