// What may yet free a hung job, and so holds up its kill.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

JobBuilder mismatch_at_line_12(const std::string& backend = "gloo", int size = 2) {
  JobBuilder job{size, backend};
  job.snapshot.stall_after = 600;
  job.ranks({0}).all_reduce(4, 12).waiting();
  job.ranks({1}).all_reduce(8, 12).waiting();
  return job;
}

bool may_recover_with(const std::vector<std::string>& lines_from_10) {
  JobBuilder job = mismatch_at_line_12();
  job.source(10, lines_from_10);
  REQUIRE(job.diagnosis().verdict == Verdict::deadlock);
  return !job.diagnosis().recoveries.empty();
}

bool may_recover_by(std::vector<std::string> handler) {
  handler.insert(handler.begin(), {"for batch in loader:", "  try:", "    dist.all_reduce(x)"});
  return may_recover_with(handler);
}

}  // namespace

TEST_CASE("a handler is a recovery only if it takes c10d's errors and goes on") {
  CHECK(may_recover_by({"  except RuntimeError:", "    continue"}));
  CHECK(may_recover_by({"  except (OSError, dist.DistBackendError) as e: reset()"}));
  CHECK(
      may_recover_by({"  except Exception as e:", "    if 'timed' not in str(e):", "      raise"}));
  CHECK(may_recover_by({"  except:", "    if retry(): continue", "    raise"}));
  CHECK(may_recover_with({"", "with contextlib.suppress(Exception):", "  dist.all_reduce(x)"}));

  CHECK_FALSE(may_recover_by({"  finally:", "    close()"}));
  CHECK_FALSE(may_recover_by({"  except KeyboardInterrupt:", "    break"}));
  CHECK_FALSE(may_recover_by({"  except Exception:", "    save()", "    raise"}));
  CHECK_FALSE(may_recover_by({"  except Exception: sys.exit(1)"}));
  CHECK_FALSE(may_recover_by(
      {"  except RuntimeError as e:", "    if 'out of memory' in str(e): continue", "    raise"}));
}

TEST_CASE("a handler that prints what ended the training loop is no recovery") {
  const auto around_loop = [](const std::string& body) {
    return may_recover_with(
        {"try:", "  for batch in loader:", "    dist.all_reduce(x)", "except Exception:", body});
  };
  CHECK_FALSE(around_loop("  traceback.print_exc()"));
  CHECK(around_loop("  train_again()"));
}

TEST_CASE("a handler that prints is a recovery only if the script goes on after it") {
  std::vector<std::string> lines{"", "try:", "  train()", "except Exception:", "  print('oh')"};
  CHECK_FALSE(may_recover_with(lines));
  lines.emplace_back("evaluate()");
  CHECK(may_recover_with(lines));
}

TEST_CASE("a thread that could abort gets a minute, or longer if the program has an abort") {
  JobBuilder job = mismatch_at_line_12();
  CHECK(job.diagnosis().recoveries.empty());
  job.process(0).threads.push_back({.tid = 7, .python = {user_frame(3, "watch")}});
  CHECK(job.diagnosis().recoveries.size() == 1);

  job.all().with([](Process& process) { process.idle = 61; });
  CHECK(job.diagnosis().recoveries.empty());

  job.source(4, {"    _abort_process_group()"});
  CHECK(says(job.root_cause(), "may come to the abort at train.py:4"));
}

TEST_CASE("a thread that only another can wake aborts nothing") {
  JobBuilder job = mismatch_at_line_12();
  job.process(0).threads.push_back({.tid = 7,
                                    .python = {user_frame(3, "prefetch")},
                                    .system_call = SystemCall{"futex", Resource::private_lock}});
  CHECK(job.diagnosis().recoveries.empty());
}

TEST_CASE("calls that disagree may finish if they move as many bytes and a member is late") {
  JobBuilder job = mismatch_at_line_12("gloo", 3);
  job.ranks({2}).computing(5);
  CHECK(job.diagnosis().recoveries.empty());

  job.process(0).trace.communicators[0].collectives.edit().back().op.type = DataType::int64;
  CHECK(says(job.root_cause(), "may finish once rank 2 makes its own"));
}

TEST_CASE("a short timeout is told at once, and is a deadlock when it is long past") {
  JobBuilder job = mismatch_at_line_12();
  const auto after = [&](Seconds idle) {
    job.all().with([&](Process& process) {
      process.idle = idle;
      process.trace.communicators[0].timeout = 20;
      process.trace.communicators[0].collectives.edit().back().timed = true;
    });
    return job.diagnosis();
  };
  CHECK(after(0.5).likely_deadlock);
  CHECK(after(25).verdict == Verdict::stalled);
  CHECK(after(35).verdict == Verdict::deadlock);
}
