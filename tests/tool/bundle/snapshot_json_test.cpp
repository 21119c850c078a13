#include "tool/bundle/snapshot_json.h"

#include <doctest/doctest.h>

#include <random>
#include <utility>

#include "tool/bundle/fields.h"
#include "tool/system/file.h"

namespace ddpdiag {

// Converts to any field, to count those of a struct.
struct Anything {
  template <typename T>
  operator T() const;
};

namespace {

using doctest::Contains;

std::string document(const std::string& process, const std::string& tables = "") {
  return R"({"format":"ddpdiag-snapshots","version":1,)" + tables +
         R"("snapshots":[{"processes":[)" + process + "]}]}";
}

Process trainer(int steps) {
  Process process;
  process.trace.sites.push_back({Frame{"train.py", 61, "step"}});
  Communicator& world = process.trace.communicators.emplace_back();
  for (std::uint64_t seq = 1; std::cmp_less_equal(seq, steps); ++seq) {
    const Operation op{.kind = OpKind::all_reduce, .count = seq % 3 == 0 ? 1024 : 77};
    world.collectives.push_back({.seq = seq, .order = seq, .op = op, .site = 1});
  }
  return process;
}

template <typename T, typename... Fields>
constexpr int field_count() {
  if constexpr (requires { T{Fields{}..., Anything{}}; }) {
    return field_count<T, Fields..., Anything>();
  } else {
    return sizeof...(Fields);
  }
}

TEST_CASE("a snapshot comes back as it was written") {
  Snapshot snapshot{.host = "node1", .taken_at = 12.25, .interrupted = true};
  snapshot.sources.lines["train.py"][61] = "  loss.backward()  # \"é\" ##[x]";
  snapshot.sources.outlines["train.py"] = {{60, 60, 0, 60, BlockKind::loop}, {61, 61, 60, 61}};
  Process& process = snapshot.processes.emplace_back(trainer(5));
  process.environment["RANK"] = "3";
  process.ending = {.exit_code = 0};
  process.threads.push_back(
      {.state = RunState::frozen,
       .python = {{"a.py", 2, "f", false, {{"x", "1"}}}},
       .wait = Wait{.kind = WaitKind::close, .calls = {5}, .communicator = 0}});
  process.trace.communicators[0].size = 4;
  process.trace.communicators[0].members = {3, 11, 19, 2};
  process.trace.communicators[0].checkpoints = {{4, UINT64_MAX}};

  const Snapshot back = snapshots_from_json(snapshot_to_json(snapshot)).at(0);

  CHECK(snapshot_to_json(back) == snapshot_to_json(snapshot));
  CHECK(back.sources == snapshot.sources);
  const Process& read = back.processes.at(0);
  REQUIRE(read.ending);
  CHECK(read.ending.value_or(Ending{}).exit_code == 0);
  CHECK(read.threads.at(0).state == RunState::frozen);
  CHECK(read.threads.at(0).python == process.threads[0].python);
  CHECK(read.trace.sites == process.trace.sites);
  CHECK(read.trace.communicators.at(0).members == SharedList{3, 11, 19, 2});
  CHECK(read.trace.communicators.at(0).checkpoints.at(0).hash == UINT64_MAX);
}

TEST_CASE("a document without outlines gets them from its text, and a false outline is refused") {
  Snapshot snapshot;
  snapshot.sources.lines["a.py"] = {{3, "if a:"}, {9, "    b()"}};
  CHECK(snapshots_from_json(snapshot_to_json(snapshot))[0].sources.outlines["a.py"][1].parent == 3);

  snapshot.sources.outlines["a.py"] = {{.first = 3, .last = 3, .parent = 3, .head = 3}};
  CHECK_THROWS(snapshots_from_json(snapshot_to_json(snapshot)));
}

TEST_CASE("any history comes back as it was written") {
  std::mt19937_64 random{1};
  for (int round = 0; round < 50; ++round) {
    Snapshot snapshot{.processes = {trainer(0)}};
    std::vector<Call>& calls = snapshot.processes[0].trace.communicators[0].transfers.edit();
    std::vector<CallStart>& starts = snapshot.processes[0].trace.starts;
    calls.resize(random() % 40);
    const auto pick = [&] { return random() % 4 == 0 ? random() : random() % 2; };
    for (Call& call : calls) {
      call = {.seq = pick(),
              .order = pick(),

              .op = {OpKind::recv, DataType(pick() % 8), Reduction(pick() % 4),
                     static_cast<std::int64_t>(pick()), static_cast<int>(pick())},
              .tag = static_cast<int>(pick()),
              .site = static_cast<SiteId>(pick() % 2),

              .model = static_cast<int>(pick()),
              .step = static_cast<std::uint32_t>(pick()),
              .state = CallState(pick() % 3),
              .launch = {static_cast<std::uint32_t>(pick()), static_cast<std::uint32_t>(pick()),
                         static_cast<std::uint8_t>(pick())}};
      starts.push_back(
          {starts.size(), static_cast<double>(pick() % 4096) / 8, static_cast<int>(pick())});
    }
    const auto back = snapshots_from_json(snapshot_to_json(snapshot));
    CHECK(back.at(0).processes.at(0).trace.communicators.at(0).transfers.items() == calls);
    CHECK(back.at(0).processes.at(0).trace.starts == starts);
  }
}

TEST_CASE_TEMPLATE("every field of the model is stored", T, Snapshot, Process, Thread, Wait,
                   SystemCall, PythonException, Socket, Ending, SentSignal, Trace, Communicator,
                   Model, MissedSteps, Store, Fork, Incident, Frame, SiteCount, Channel, Checkpoint,
                   ConditionValues, ModelPlace) {
  T value;
  int stored_count = 0;
  stored::fields(value, [&](const char*, auto&) { ++stored_count; });
  // The three parts of a snapshot's sources are stored as fields of their own.
  CHECK(stored_count == field_count<T>() + (std::is_same_v<T, Snapshot> ? 2 : 0));
}

TEST_CASE("a large job leaves defaults out, and comes back the same") {
  Process process = trainer(5);
  process.threads = {{.holds_gil = true, .wait = Wait{.communicator = 0}}, {.wait = Wait{}}};
  const std::string text = snapshot_to_json({.processes = std::vector(256, process)});

  CHECK(text.find("false") == std::string::npos);
  CHECK(snapshot_to_json({.processes = {snapshots_from_json(text)[0].processes[255]}}) ==
        snapshot_to_json({.processes = {process}}));
}

TEST_CASE("the ranks of a large job are stored as changes to one another, and come back whole") {
  std::mt19937 random{1};
  const auto maybe = [&] { return random() % 4 == 0; };
  Snapshot job;
  for (int rank = 0; rank < 600; ++rank) {
    Process& process = job.processes.emplace_back(trainer(maybe() ? 5 : 6));
    process.pid = rank;
    process.directory = maybe() ? "" : "/a/folder/that/most/have";
    process.command.assign(random() % 3, maybe() ? "python" : "");
    process.handled_signals.assign(random() % 2, 15);
    process.environment = {{maybe() ? "RANK" : "LOCAL_RANK", maybe() ? "" : "1"}};
    process.trace.starts.resize(random() % 2, {.order = 1, .time = maybe() ? 0.0 : 2.0});
    if (maybe()) process.idle = maybe() ? 0 : 3;
    process.threads.resize(maybe() ? 2 : 1, {.holds_gil = maybe()});
    if (maybe()) process.threads[0].python = process.trace.sites[1];
    if (maybe()) process.threads[0].wait = Wait{.communicator = maybe() ? -1 : 0};
  }
  const std::string text = snapshot_to_json(job);
  const Snapshot back = snapshots_from_json(text).at(0);
  for (std::size_t rank = 0; rank < job.processes.size(); ++rank)
    REQUIRE(snapshot_to_json({.processes = {back.processes.at(rank)}}) ==
            snapshot_to_json({.processes = {job.processes[rank]}}));

  const std::string alike = snapshot_to_json({.processes = std::vector(256, trainer(5))});
  CHECK(alike.find(R"("version":2)") != std::string::npos);
  CHECK(alike.size() < 256 * 20);
  CHECK(snapshot_to_json({.processes = {trainer(5)}}).find(R"("version":2)") != std::string::npos);
}

TEST_CASE("equal histories are stored once") {
  const auto size = [](int ranks, int steps) {
    return snapshot_to_json({.processes = std::vector(ranks, trainer(steps))}).size();
  };
  CHECK(size(100, 2000) - size(100, 1000) == size(1, 2000) - size(1, 1000));
}

TEST_CASE("equal histories are held once, even if they come from different hosts") {
  SnapshotReader reader;
  const auto trace_of = [&](int steps) {
    return reader.read(snapshot_to_json({.processes = {trainer(steps)}}))
        .at(0)
        .processes.at(0)
        .trace;
  };
  const Trace first = trace_of(50);
  const auto history = [](const Trace& trace) {
    return trace.communicators[0].collectives.identity();
  };

  CHECK(history(trace_of(50)) == history(first));
  CHECK(history(trace_of(51)) != history(first));
  CHECK(trace_of(51).sites.identity() == first.sites.identity());
}

TEST_CASE("a large file may expand further than a small one, up to a limit") {
  const std::string huge = document("{}", R"("histories":[{"length":4000000000}],)");
  SnapshotReader reader;
  CHECK_THROWS_WITH_AS(reader.read(huge), Contains{"more than 4 GiB"}, Error);
  reader.allow_for(std::size_t{32} << 20);
  CHECK_THROWS_WITH_AS(reader.read(huge), Contains{"more than 6 GiB"}, Error);
  reader.allow_for(std::size_t{1} << 30);
  CHECK_THROWS_WITH_AS(reader.read(huge), Contains{"more than 16 GiB"}, Error);
}

TEST_CASE("invalid UTF-8 is replaced") {
  CHECK(snapshots_from_json(snapshot_to_json({.host = "a\xff\x1b"})).at(0).host == "a\uFFFD\x1b");
}

TEST_CASE("missing fields take their defaults, and unknown ones are ignored") {
  const auto snapshots = snapshots_from_json(document(R"({"pid":7,"new":[1],"state":"novel"})"));
  const Process& process = snapshots.at(0).processes.at(0);
  CHECK(process.pid == 7);
  CHECK(process.state == RunState::unknown);
  CHECK(process.trace.sites.size() == 1);
}

TEST_CASE("a bad document is refused with its cause") {
  const auto communicator = [](const std::string& fields, const std::string& columns,
                               const std::string& calls = "") {
    return document(R"({"trace":{"communicators":[{)" + fields + "}]}}",
                    R"("columns":[)" + columns + R"(],"histories":[)" + calls + "],");
  };
  const std::pair<std::string, const char*> cases[] = {
      {document("{}").substr(0, 50), "cut short"},
      {"[]", "does not hold"},
      {R"({"format":"ddpdiag-snapshots","version":3})", "version 3"},
      {document(R"({},{"like":1})"), "is not the index"},
      {std::string(100, '['), "nested"},
      {document(R"({"pid":"7"})"), "\"pid\" is not an integer"},
      {document(R"({"pid":4294967296})"), "\"pid\" is not an integer"},
      {document(R"({"trace":{"sites":0}})"), "\"sites\" is not the index"},
      {document(R"({"threads":[{"wait":{"communicator":0}}]})"), "not there"},
      {document(R"({"trace":{"models":[{"communicator":-2}]}})"), "not there"},
      {communicator(R"("size":2,"group_rank":2)", ""), "do not agree"},
      {communicator(R"("size":2,"members":0)", "[1]"), "do not agree"},
      {communicator(R"("collectives":0)", "[5,-1]", R"({"length":2,"seq":0})"), "do not agree"},
      {communicator("", "[[1,3]]", R"({"length":2,"seq":0})"), "one length"},
      {communicator("", "", R"({"length":4000000000})"), "expands to more"},
      {communicator(R"("members":0)", "[[1,4000000000]]"), "expands to more"}};
  for (const auto& bad : cases) {
    CHECK_THROWS_WITH_AS(snapshots_from_json(bad.first), Contains{bad.second}, Error);
  }
}

}  // namespace
}  // namespace ddpdiag
