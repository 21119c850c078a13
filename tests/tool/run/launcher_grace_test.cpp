#include "tool/run/launcher_grace.h"

#include <doctest/doctest.h>

using namespace ddpdiag;

TEST_CASE("a launcher gets time to act, but a signal that was handled does not delay a proof") {
  const Snapshot snapshot{.taken_at = 100};
  Process first{.state = RunState::sleeping, .sent_signal = SentSignal{15, 1, 99}};
  const Process second{.state = RunState::sleeping};
  JobDiagnosis job{.verdict = Verdict::deadlock,
                   .world_size = 2,
                   .ranks = {{0, &snapshot, &first}, {1, &snapshot, &second}}};
  CHECK_FALSE(launcher_may_act(job));

  job.verdict = Verdict::stalled;
  CHECK(launcher_may_act(job));

  job.verdict = Verdict::deadlock;
  first = {.state = RunState::gone, .ending = Ending{.exit_code = 1, .time = 99}};
  CHECK(launcher_may_act(job));
  first.ending = Ending{.exit_code = 1, .time = 50};
  CHECK_FALSE(launcher_may_act(job));
}
