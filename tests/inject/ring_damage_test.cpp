#include "tool/collect/ring/ring_damage.h"

#include <doctest/doctest.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "tests/inject/test_ring.h"
#include "tool/collect/ring/ring_image.h"

namespace ddpdiag::testing {
namespace {

std::string damage_of(const TestRing& made) {
  return std::string{find_damage(*made.recorder.file, sizeof(ring::File)).value_or("")};
}

TEST_CASE("each part of a ring that blame rests on is checked") {
  TestRing made;
  ring::Group& group = made.open("0");
  for (int step = 0; step < 20; ++step) made.all_reduce(group);
  inject::begin_call(made.recorder, group, {{.count = 4, .peer = 2, .kind = ring::Kind::send}});
  ring::File& file = *made.recorder.file;
  REQUIRE(damage_of(made).empty());

  SUBCASE("a transfer's size") { file.calls[21].op.count = 5; }
  SUBCASE("the last collective") { file.calls[20] = {}; }
  SUBCASE("the last transfer") { file.calls[21] = {}; }
  SUBCASE("the number of calls") { file.header.call_count = 19; }
  SUBCASE("the rank") { group.group_rank = 2; }
  SUBCASE("the history") { ++group.interval_hashes[3]; }
  SUBCASE("the number of groups") { file.header.group_count = 0; }
  CHECK(!damage_of(made).empty());
}

TEST_CASE("a thread may be held up in opening a group while others open and use more") {
  TestRing made;
  made.recorder.file->groups[0].state = ring::GroupState::writing;
  for (const char* name : {"1", "2", "3"}) made.all_reduce(made.open(name));
  CHECK(damage_of(made) == "");
}

#ifndef __SANITIZE_THREAD__  // It allows no thread in a forked child.
// Calls of every kind, some withdrawn, in groups that come and go.
[[noreturn]] void call_for_ever(TestRing& made, ring::Group& shared) {
  for (int turn = 0;; ++turn) {
    inject::Recorder& recorder = made.recorder;
    inject::end_call(recorder, made.all_reduce(shared, turn), ring::State::finished);
    const inject::CallNumber receive = inject::begin_call(
        recorder, shared, {.op = {.kind = ring::Kind::recv}, .awaits_peer = true});
    inject::assign_peer(recorder, receive, turn % 3);
    inject::end_call(recorder, receive, ring::State::finished);
    if (turn % 50 != 0) continue;
    ring::Group* own = inject::open_group(recorder, {.name = "own", .size = 2});
    inject::withdraw_call(recorder, made.all_reduce(*own));
    inject::set_group_state(recorder, own, ring::GroupState::closed);
  }
}

TEST_CASE("a ring is never damaged, wherever its threads are stopped and however it is read") {
  TestRing made;
  ring::Group& shared = made.open("shared");
  const pid_t child = fork();
  if (child == 0) {
    const std::jthread other{[&] { call_for_ever(made, shared); }};
    call_for_ever(made, shared);
  }
  const RingFile file{made.folder / (std::to_string(getpid()) + ring::suffix)};
  while (inject::load(made.recorder.header().call_count) == 0) std::this_thread::yield();
  for (int stop = 0; stop < 150; ++stop) {
    CHECK(find_lasting_damage(file.descriptor()).value_or("") == "");
    kill(child, SIGSTOP);
    waitpid(child, nullptr, WUNTRACED);
    CHECK(damage_of(made) == "");
    kill(child, SIGCONT);
  }
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}
#endif

}  // namespace
}  // namespace ddpdiag::testing
