#include <thread>

#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;
using testing::TestRing;

TEST_CASE_FIXTURE(TestRing, "groups, calls and a wait come back as they were recorded") {
  NewGroup described{.name = "odd", .size = 4, .group_rank = 2};
  for (const int rank : {1, 3, 5, 4}) described.members.append(rank);
  ring::Group& group = *open_group(recorder, described);
  set_group_state(recorder, &group, ring::GroupState::ready);
  end_call(recorder, begin_call(recorder, group, {{12, 3, ring::Kind::reduce, 6, 4}, 0, 0, {2, 9}}),
           ring::State::finished);
  const CallNumber send = begin_call(recorder, group, {{5, 1, ring::Kind::send, 4}, 77});
  const WaitScope waiting{&recorder, {.kind = ring::WaitKind::call, .call = send}};

  const Communicator read = communicator();
  CHECK(read.name == "odd");
  CHECK(read.members == SharedList{1, 3, 5, 4});
  CHECK(read.group_rank == 2);
  CHECK(read.state == CommunicatorState::ready);
  const Call& reduce = read.collectives.at(0);
  CHECK(reduce.op == Operation{OpKind::reduce, DataType::float32, Reduction::max, 12, 3});
  CHECK(reduce.state == CallState::finished);
  CHECK(reduce.model == 2);
  CHECK(reduce.step == 9);
  CHECK(read.transfers.at(0).tag == 77);
  CHECK(read.transfers.at(0).state == CallState::pending);
  CHECK(process().threads.at(0).wait.value_or(Wait{}).calls == std::vector{send});
}

TEST_CASE_FIXTURE(TestRing, "counts and hashes outlive the calls that the ring overwrote") {
  constexpr std::uint64_t total = ring::call_capacity;
  ring::Group* groups[] = {&open("a"), &open("same as a"), &open("differs at 100")};
  for (std::uint64_t seq = 1; seq <= total; ++seq) {
    for (ring::Group* group : groups) all_reduce(*group, group == groups[2] && seq == 100 ? 2 : 1);
  }

  const std::vector<Communicator> read = process().trace.communicators;
  CHECK(read[0].collective_count == total);
  CHECK(read[0].collectives.front().seq > total / 2);
  CHECK(read[0].site_counts.at(0).count == total);
  CHECK(read[0].site_counts.at(0).first_seq == 1);
  REQUIRE(read[0].checkpoints.back().seq > total / 2);
  for (std::size_t index = 0; index < read[0].checkpoints.size(); ++index) {
    const auto [seq, hash] = read[0].checkpoints[index];
    CHECK(hash == read[1].checkpoints.at(index).hash);
    CHECK((hash == read[2].checkpoints.at(index).hash) == (seq < 100));
  }
}

TEST_CASE_FIXTURE(TestRing, "a live reader accepts no torn call from many writers") {
  constexpr int writer_count = 8;
  std::atomic<bool> stop{false};
  // Writers stay within half a lap of the reader, or a slow one would find every slot rewritten.
  std::atomic<std::uint64_t> limit{ring::call_capacity + 1};
  std::vector<std::thread> writers;
  writers.reserve(writer_count);
  for (int writer = 0; writer < writer_count; ++writer) {
    writers.emplace_back([&, writer, group = &open(std::to_string(writer))] {
      for (std::int64_t seq = 1; !stop; ++seq) {
        const auto step = static_cast<std::uint32_t>(seq);
        const NewCall call{{seq, writer, ring::Kind::reduce}, 0, 0, {1, step}};
        end_call(recorder, begin_call(recorder, *group, call), ring::State::finished);
        if (seq % 256 == 0) usleep(200);
        while (!stop && load(recorder.header().call_count) >= limit) usleep(200);
      }
    });
  }
  testing::wait_until([&] { return load(recorder.header().call_count) > ring::call_capacity; });

  std::size_t torn = 0;
  for (std::size_t accepted = 0; accepted < std::size_t{10} * ring::call_capacity;) {
    limit += ring::call_capacity / 2;
    for (const Communicator& read : process().trace.communicators) {
      accepted += read.collectives.size();
      torn += std::ranges::count_if(read.collectives, [&](const Call& call) {
        return call.op.peer != read.name[0] - '0' || call.step != call.seq ||
               call.op.count != call.step;
      });
    }
  }
  stop = true;
  for (std::thread& writer : writers) writer.join();
  CHECK(torn == 0);
}

TEST_CASE_FIXTURE(TestRing, "a withdrawn call leaves no number, count or hash behind") {
  ring::Group& clean = open("clean");
  ring::Group& refused = open("refused");
  for (int round = 0; round < 20; ++round) {
    all_reduce(clean);
    withdraw_call(recorder, all_reduce(refused, 99));
    all_reduce(refused);
  }

  const Communicator read = communicator(1);
  CHECK(read.collectives.size() == 20);
  CHECK(read.collective_count == 20);
  CHECK(read.site_counts.at(0).count == 20);
  CHECK(read.checkpoints.back().hash == communicator(0).checkpoints.back().hash);
}

TEST_CASE_FIXTURE(TestRing, "a call fails if a later one keeps it from being withdrawn") {
  ring::Group& group = open("0");
  const CallNumber first = all_reduce(group);
  all_reduce(group);
  withdraw_call(recorder, first);

  CHECK(communicator().collectives.at(0).state == CallState::failed);
  CHECK(communicator().collective_count == 2);
}

TEST_CASE_FIXTURE(TestRing, "NCCL's works never crowd out those that Gloo's completions need") {
  ring::Group& nccl = open("0", ring::Backend::nccl);
  const std::vector<char> works(20'000);
  for (const char& work : works) bind_work(recorder, &work, all_reduce(nccl));

  const CallNumber call = all_reduce(open("0"));
  bind_work(recorder, &call, call);
  CHECK(call_of_work(recorder, &call) == call);
}
