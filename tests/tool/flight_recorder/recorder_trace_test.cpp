#include "tool/flight_recorder/recorder_trace.h"

#include <doctest/doctest.h>

namespace ddpdiag {
namespace {

using Counts = std::vector<std::int64_t>;
using States = std::vector<CallState>;
using enum CallState;

Operation operation(const char* name, Counts inputs, Counts outputs, const Stack& site = {}) {
  return recorded_operation({.profiling_name = name,
                             .input_counts = std::move(inputs),
                             .output_counts = std::move(outputs),
                             .type = DataType::float32},
                            site);
}

struct Recording {
  RecorderContents contents{.rank = 2, .groups = {{.name = "1", .members = {0, 2}}}};

  RecorderEntry& add(const char* name, std::uint64_t seq, std::uint64_t p2p_seq = 0) {
    return contents.entries.emplace_back(RecorderEntry{.record_id = contents.entries.size(),
                                                       .group_name = "1",
                                                       .collective_seq_id = seq,
                                                       .p2p_seq_id = p2p_seq,
                                                       .profiling_name = name,
                                                       .input_counts = {4}});
  }

  [[nodiscard]] Communicator only() const {
    const Trace trace = recorder_trace(contents);
    REQUIRE(trace.communicators.size() == 1);
    return trace.communicators[0];
  }
};

States states_of(const SharedList<Call>& calls) {
  States states;
  states.reserve(calls.size());
  for (const Call& call : calls) states.push_back(call.state);
  return states;
}

TEST_CASE("a recorded operation's count is one that all ranks must agree on") {
  CHECK(operation("gloo:all_gather", {3}, {3, 3}).count == 6);
  CHECK(operation("nccl:_all_gather_base", {3}, {6}) == operation("gloo:all_gather", {3}, {3, 3}));
  CHECK(operation("nccl2:_reduce_scatter_base", {6}, {3}).kind == OpKind::reduce_scatter);
  CHECK(operation("nccl2:_reduce_scatter_base", {6}, {3}).count == 6);
  CHECK(operation("gloo:gather", {3}, {3, 3}) == operation("gloo:gather", {3}, {}));
  CHECK(operation("gloo:scatter", {3, 3}, {3}) == operation("gloo:scatter", {}, {3}));
  CHECK(operation("nccl:scatter", {6}, {3}) == operation("nccl:scatter", {3}, {0}));
  CHECK(operation("nccl:all_to_all", {5}, {7}).count == -1);
  CHECK(operation("nccl:allreduce_coalesced", {INT64_MAX, 1}, {}).count == -1);
  CHECK(element_count({}) == 1);
  CHECK(element_count({INT64_MAX, 2}) == -1);
}

TEST_CASE("a recorded barrier is a barrier, whatever it is made of") {
  const Operation barrier{.kind = OpKind::barrier};
  CHECK(operation("gloo:barrier", {}, {}) == barrier);
  CHECK(operation("nccl:all_reduce_barrier", {1}, {1}) == barrier);
  CHECK(operation("nccl:all_reduce", {1}, {1}, {{"/t/distributed_c10d.py", 1, "barrier"}}) ==
        barrier);
  CHECK(operation("nccl:all_reduce", {1}, {1}, {{"/train.py", 1, "barrier"}}) != barrier);
}

TEST_CASE("a recorded group keeps its members, and a world needs none") {
  Recording recording;
  recording.contents.groups[0].backends = {"nccl"};
  CHECK(recording.only().group_rank == 1);
  recording.add("nccl2:all_reduce", 7);
  CHECK(recording.only().members == std::vector<Rank>{0, 2});
  CHECK(recording.only().collective_count == 7);
  recording.add("nccl2:all_reduce", 8).group_description = "default_pg";
  CHECK(recording.only().is_world);
  CHECK(recording.only().members.empty());
}

TEST_CASE("a retired entry is finished only on Gloo, and a later one finishes it only on NCCL") {
  for (const std::string backend : {"gloo", "nccl"}) {
    Recording recording;
    const std::string name = backend + ":all_reduce";
    recording.add(name.c_str(), 1);
    recording.add(name.c_str(), 2).completed = true;
    recording.add(name.c_str(), 3).retired = true;
    CHECK(states_of(recording.only().collectives) == (backend == "gloo"
                                                          ? States{pending, finished, finished}
                                                          : States{finished, finished, pending}));
  }
}

TEST_CASE("numbers that the recorder skipped keep their place, up to a limit") {
  Recording recording;
  recording.add("gloo:barrier", 1);
  recording.add("gloo:barrier", 4);
  recording.add("gloo:barrier", 1'000'000'000);
  recording.add("gloo:broadcast", 3);
  const SharedList<Call> calls = recording.only().collectives;
  CHECK(states_of(calls) == States{pending, finished, pending, pending, pending});
  CHECK(calls.at(2).op.kind == OpKind::broadcast);
}

TEST_CASE("coalesced calls take the state of the entry that closes them") {
  Recording recording;
  recording.add("nccl:_broadcast_oop", 1);
  recording.add("nccl:_broadcast_oop", 1);
  recording.add("nccl:coalesced", 1);
  recording.add("nccl:send 1->0", 1, 1);
  recording.add("nccl:recv 1<-0", 1, 1);
  recording.add("nccl:coalesced", 1, 1).completed = true;
  recording.add("nccl:send 1->0", 1, 2);
  const Communicator communicator = recording.only();
  CHECK(states_of(communicator.collectives) == States{pending});
  CHECK(communicator.collectives.at(0).op == Operation{.kind = OpKind::all_gather});
  CHECK(states_of(communicator.transfers) == States{finished, finished, pending});
  CHECK(communicator.transfers.at(2).op.peer == 0);
  CHECK(communicator.transfers.at(2).seq == 2);
}

TEST_CASE("transfers are not counted once the first ones are lost") {
  Recording recording;
  recording.add("gloo:send 1->0", 0, 5000);
  CHECK(recording.only().transfers.at(0).seq == 0);
  CHECK(recording.only().channels.empty());
}

TEST_CASE("a group that reuses a name is another communicator") {
  Recording recording;
  recording.add("gloo:barrier", 9);
  recording.add("gloo:broadcast", 1).pg_id = 1;
  const Trace trace = recorder_trace(recording.contents);
  REQUIRE(trace.communicators.size() == 2);
  CHECK(trace.communicators[0].state == CommunicatorState::closed);
  CHECK(trace.communicators[1].ordinal == 1);
  CHECK(trace.communicators[1].collective_count == 1);

  recording.contents.entries[0].record_id = 5000;
  CHECK(recording.only().ordinal == 0);
  CHECK(recording.only().collective_count == 1);
}

}  // namespace
}  // namespace ddpdiag
