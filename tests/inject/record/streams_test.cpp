#include "inject/record/lifecycle.h"
#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

constexpr StreamKey compute = 0x1000;
constexpr StreamKey side = 0x2000;
constexpr char event = 0;

struct Streams : testing::TestRing {
  void enqueue(StreamKey stream, int device = 0) {
    batch::add(all_reduce(group));
    batch::assign_stream(stream, device);
    batch::launch(recorder, true);
  }

  void record_event(StreamKey stream) {
    forget_event(recorder, &event);
    note_event_recorded(recorder, &event, stream, stream_clock(recorder, stream));
  }

  void synchronize(StreamKey stream) { note_finished(recorder, stream_clock(recorder, stream)); }

  // A letter for each call: finished or pending.
  [[nodiscard]] std::string states() const {
    std::string letters;
    for (const Call& call : communicator().collectives) {
      letters += call.state == CallState::finished ? 'f' : 'p';
    }
    return letters;
  }

  ring::Group& group = open("0", ring::Backend::nccl);
};

}  // namespace

TEST_CASE_FIXTURE(Streams, "an event finishes what came before it on its own stream") {
  enqueue(compute);
  enqueue(side);
  record_event(compute);
  enqueue(compute);
  note_event_finished(recorder, &event, read_event(recorder, &event));
  CHECK(states() == "fpp");
}

TEST_CASE_FIXTURE(Streams, "an answer about an event that was recorded again finishes nothing") {
  enqueue(compute);
  enqueue(side);
  record_event(compute);
  const EventReading before = read_event(recorder, &event);
  record_event(side);
  note_event_finished(recorder, &event, before);
  CHECK(states() == "pp");
}

TEST_CASE_FIXTURE(Streams, "a stream that waits for an event is held by the calls before it") {
  enqueue(side);
  record_event(side);
  enqueue(side);
  note_stream_waits(recorder, compute, &event);
  {
    const WaitScope scope{&recorder, wait_for(recorder, stream_clock(recorder, compute)),
                          WaitAccounting::fine, "sync"};
    CHECK(process().threads.at(0).wait.value_or(Wait{}).calls == std::vector<std::uint64_t>{1});
  }
  enqueue(compute);
  CHECK(communicator().collectives.at(2).launch == Launch{.ticket = 3, .after = 1, .stream = 1});
  synchronize(compute);
  CHECK(states() == "fpf");
}

TEST_CASE_FIXTURE(Streams, "the legacy stream waits for its device's blocking streams only") {
  note_stream_created(recorder, compute, true);
  note_stream_created(recorder, side, false);
  enqueue(compute);
  enqueue(side);
  enqueue(stream_key_on(1, nullptr), 1);
  synchronize(stream_key_on(0, nullptr));
  CHECK(states() == "fpp");
  note_finished(recorder, device_clock(recorder, 0));
  CHECK(states() == "ffp");
}

TEST_CASE_FIXTURE(Streams, "a new stream at a destroyed one's address does not finish its calls") {
  enqueue(compute);
  note_stream_destroyed(recorder, compute);
  enqueue(compute);
  synchronize(compute);
  CHECK(states() == "pf");
}

TEST_CASE_FIXTURE(Streams, "a group takes one ticket for each stream, in whatever order") {
  batch::open(batch::Holder::nccl_group);
  for (const StreamKey stream : {compute, side, compute, side}) enqueue(stream);
  CHECK(communicator().collectives.at(0).launch.ticket == 0);
  batch::close(batch::Holder::nccl_group);
  batch::launch(recorder, true);

  std::vector<std::uint32_t> tickets;
  for (const Call& call : communicator().collectives) tickets.push_back(call.launch.ticket);
  CHECK(tickets == std::vector<std::uint32_t>{1, 2, 1, 2});
}

TEST_CASE_FIXTURE(Streams, "captured calls count at each launch, and not before") {
  const char graph = 0;
  const char executable = 0;
  note_capture_begins(recorder, compute);
  enqueue(compute);
  record_event(compute);
  note_stream_waits(recorder, side, &event);
  enqueue(side);
  note_capture_ends(recorder, compute, &graph);
  note_graph_copied(recorder, &graph, &executable);
  note_graph_destroyed(recorder, &graph);
  CHECK(states().empty());

  note_graph_launched(recorder, &executable, side);
  synchronize(side);
  note_graph_launched(recorder, &executable, side);
  CHECK(states() == "ffpp");
}

TEST_CASE_FIXTURE(Streams, "a kernel launch waits for what holds its stream at that moment") {
  const auto awaited = [&](StreamKey stream) {
    return wait_for_stream(recorder, stream).tickets[0];
  };
  CHECK(awaited(compute) == 0);
  enqueue(side);
  record_event(side);
  CHECK(awaited(compute) == 0);
  note_stream_waits(recorder, compute, &event);
  CHECK(awaited(compute) == 1);
  enqueue(side);
  CHECK(awaited(side) == 2);
  CHECK(awaited(compute) == 1);
  note_stream_destroyed(recorder, compute);
  CHECK(awaited(compute) == 0);
}

TEST_CASE_FIXTURE(Streams, "streams that are never destroyed pass their lanes on") {
  for (StreamKey stream = compute; stream < compute + 200; stream += 2) {
    enqueue(stream);
    synchronize(stream);
  }
  enqueue(side);
  enqueue(compute);
  synchronize(compute);
  CHECK(states() == std::string(100, 'f') + "pf");
  CHECK(process().gaps.empty());
}

TEST_CASE_FIXTURE(Streams, "the report says so when too many streams have unfinished calls") {
  for (StreamKey index = 0; index <= ring::lane_capacity; ++index) enqueue(compute + 2 * index);
  CHECK(process().gaps.size() == 1);
}

TEST_CASE_FIXTURE(Streams, "a lasting error takes the place of a harmless one, and stays") {
  note_device_error(recorder, {"cudaLaunchKernel", 9, "invalid configuration"}, nullptr);
  note_device_error(recorder, {"cudaStreamSynchronize", 700, "illegal address", true}, nullptr);
  note_device_error(recorder, {"cudaFree", 700, "illegal address", true}, nullptr);
  CHECK(process().trace.device_error.value_or(Incident{}).function == "cudaStreamSynchronize");
}
