// generate_job RANKS FAULT PATH: writes the bundle of a hung 3D-parallel job, as the shim and the
// collector would have seen it. Each host has a tensor-parallel group of 8, and there are 8
// pipeline stages. Every rank has made about 2,000 calls, and has its own times, ids and sockets.
// If PATH is a folder, each host's file there gets what `collect` prints.
//
//   late      One rank sleeps instead of making a tensor-parallel call.
//   mismatch  One rank makes that call with another size.
//
// The rest of its stage then waits in data-parallel calls, and the other stages in a barrier.
#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "tool/bundle/bundle.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr int tensor_parallel = 8;
constexpr int stages = 8;
constexpr int steps = 100;
constexpr int layers = 15;
constexpr int faulty_offset = 27;  // From the middle of the world: stage 3, fourth GPU.
constexpr Seconds now = 5000;

enum GroupIndex { world, tensor, pipeline, data };
enum Site : SiteId { none, in_layer, in_pipeline, in_optimizer, in_barrier };

Stack stack_at(const char* function, const char* file, int line) {
  const std::string torch = "/opt/venv/lib/python3.12/site-packages/torch/";
  Stack stack{{torch + "distributed/distributed_c10d.py", 2900, function}, {file, line, "forward"}};
  for (int depth = 0; depth < 24; ++depth)
    stack.push_back({torch + "nn/modules/module.py", 1770 + depth % 2, "_call_impl"});
  stack.push_back({"/home/me/train.py", 120, "<module>"});
  return stack;
}

Stack native_stack(const std::string& function) {
  Stack stack;
  for (int depth = 0; depth < 12; ++depth)
    stack.push_back(
        {"/opt/venv/lib/libtorch_cuda.so", 0, fmt::format("{}{}", function, depth), true});
  return stack;
}

// Where a rank stops in the last step.
enum class Fate : std::uint8_t { in_data, in_tensor, before_tensor, in_other_tensor, in_barrier };

// All that ranks of one stage with one fate have in common.
class Behaviour {
 public:
  Behaviour(int ranks, int stage, Fate fate) : stage_{stage} {
    trace.source = TraceSource::shim;
    trace.sites = {Stack{}, stack_at("all_reduce", "/home/me/layers.py", 40),
                   stack_at("send", "/home/me/pipeline.py", 88),
                   stack_at("all_reduce", "/home/me/optimizer.py", 77),
                   stack_at("barrier", "/home/me/checkpoint.py", 12)};
    trace.communicators.resize(4, {.backend = "nccl", .created_at = 100});
    for (int step = 1; step <= steps; ++step)
      add_step(step < steps ? std::nullopt : std::optional{fate});
    for (Communicator& one : trace.communicators) add_counts(one);
    trace.communicators[world].size = ranks;
    add_times();
  }

  Trace trace;
  std::uint64_t call_count = 0;
  std::optional<Call> stuck;

 private:
  void add_step(std::optional<Fate> fate) {
    for (const OpKind kind : {OpKind::recv, OpKind::send}) {
      for (const int peer : {stage_ - 1, stage_ + 1}) {
        if (peer >= 0 && peer < stages)
          add(pipeline, {kind, DataType::bfloat16, {}, 1 << 22, peer}, in_pipeline);
      }
    }
    Operation op{OpKind::all_reduce, DataType::bfloat16, Reduction::sum, 1 << 22};
    for (int layer = 1; layer < layers; ++layer) add(tensor, op, in_layer);
    if (fate == Fate::before_tensor) return;
    if (fate == Fate::in_other_tensor) op.count /= 2;
    const bool stops = fate == Fate::in_tensor || fate == Fate::in_other_tensor;
    add(tensor, op, in_layer, stops);
    if (stops) return;
    op.count = 6'553'600 + stage_;
    add(data, op, in_optimizer, fate == Fate::in_data);
    if (fate == Fate::in_barrier) add(world, {OpKind::barrier}, in_barrier, true);
  }

  void add(GroupIndex index, const Operation& op, Site site, bool is_stuck = false) {
    Communicator& group = trace.communicators[index];
    auto& calls = index == pipeline ? group.transfers : group.collectives;
    Call call{.order = ++call_count, .op = op, .site = site, .state = CallState::finished};
    call.seq = index == pipeline ? ++channels_[{op.kind, op.peer}] : ++group.collective_count;
    call.launch = {static_cast<std::uint32_t>(call_count), 0, static_cast<std::uint8_t>(index)};
    if (is_stuck) call.state = CallState::pending;
    if (is_stuck) stuck = call;
    calls.push_back(call);
  }

  void add_times() {
    for (std::uint64_t order = 1; order <= call_count; ++order)
      trace.starts.push_back({order, now - 100 + static_cast<Seconds>(order) / 100});
    for (std::uint64_t step = 1; step < steps; ++step) {
      const CallStart& start = trace.starts[step * trace.starts.size() / steps];
      trace.marks.push_back({.time = start.time, .calls = start.order, .steps = step});
    }
    forget_old_starts(trace);
  }

  void add_counts(Communicator& group) {
    if (!group.transfers.empty()) {
      for (const auto& [key, count] : channels_)
        group.channels.push_back({key.first, key.second, 0, count});
    }
    if (group.collectives.empty()) return;
    const Call& last = group.collectives.back();
    group.site_counts.push_back({last.site, last.op.kind, last.seq, 1, last.seq});
    for (std::uint64_t seq = 1; seq < last.seq - 1; seq += 1 + seq / 4)
      group.checkpoints.push_back({seq, seq * 2654435761});
  }

  int stage_;
  std::map<std::pair<OpKind, int>, std::uint64_t> channels_;
};

class Generator {
 public:
  Generator(int ranks, std::string_view fault) : ranks_{ranks}, fault_{fault} {}

  Snapshot host(int index) {
    Snapshot snapshot{.host = fmt::format("gpu{:05}", index), .taken_at = now, .stall_after = 3};
    for (int slot = 0; slot < tensor_parallel; ++slot)
      snapshot.processes.push_back(process(index * tensor_parallel + slot));
    snapshot.sources.lines["/home/me/layers.py"][40] =
        "    dist.all_reduce(output, group=tensor_group)";
    snapshot.sources.lines["/home/me/optimizer.py"][77] =
        "    dist.all_reduce(grads, group=data_group)";
    return snapshot;
  }

 private:
  static int stage_of(Rank rank) { return rank / tensor_parallel % stages; }

  [[nodiscard]] Fate fate_of(Rank rank) const {
    const Rank faulty = ranks_ / 2 + faulty_offset;
    if (rank == faulty) return fault_ == "mismatch" ? Fate::in_other_tensor : Fate::before_tensor;
    if (rank / tensor_parallel == faulty / tensor_parallel) return Fate::in_tensor;
    return stage_of(rank) == stage_of(faulty) ? Fate::in_data : Fate::in_barrier;
  }

  void place(Communicator& group, Rank rank, int stride, int size) {
    group.group_rank = rank / stride % size;
    const Rank first = rank - group.group_rank * stride;
    SharedList<Rank>& members = members_[{first, stride}];
    for (int index = static_cast<int>(members.size()); index < size; ++index)
      members.push_back(first + index * stride);
    group.name = fmt::format("{}-{}", stride, first);
    group.size = size;
    group.members = members;
  }

  void add_trace(Process& process, Rank rank, const Behaviour& behaviour) {
    Trace& trace = process.trace = behaviour.trace;
    auto& groups = trace.communicators;
    groups[world].name = "0";
    groups[world].is_world = true;
    groups[world].group_rank = rank;
    place(groups[tensor], rank, 1, tensor_parallel);
    place(groups[pipeline], rank, tensor_parallel, stages);
    place(groups[data], rank, tensor_parallel * stages, ranks_ / tensor_parallel / stages);
    trace.store = Store{"gpu00000", 29500, false, true, rank, ranks_};
    const auto jitter = [&] { return static_cast<Seconds>(random_() % 1'000'000) / 1e9; };
    for (CallStart& start : trace.starts) start = {start.order, start.time + jitter(), process.pid};
    for (PaceMark& mark : trace.marks) mark.waited = (mark.time += jitter()) / 4;
  }

  void add_threads(Process& process, const Behaviour& behaviour) {
    for (const auto& [name, stack] : threads_) {
      process.threads.push_back({.tid = process.pid + static_cast<int>(process.threads.size()) * 9,
                                 .name = name,
                                 .state = RunState::sleeping,
                                 .cpu_share = 0.0,
                                 .native = stack,
                                 .system_call = SystemCall{"futex", Resource::private_lock}});
    }
    Thread& main = process.threads.front();
    main.python = asleep_;
    if (const auto& call = behaviour.stuck) {
      main.python = behaviour.trace.site(call->site);
      main.wait = Wait{WaitKind::device, {call->order}, -1, "cudaStreamSynchronize", false,
                       call->site,       now - 70};
    }
  }

  Process process(Rank rank) {
    const int stage = stage_of(rank);
    const Behaviour& behaviour =
        behaviours_.try_emplace({stage, fate_of(rank)}, ranks_, stage, fate_of(rank)).first->second;
    Process process{.pid = static_cast<int>(random_() % 400'000) * 8 + 1000 + rank % 8,
                    .parent_pid = 900,
                    .started_at = 90,
                    .command = {"/opt/venv/bin/python", "-u", "train.py", "--config", "large.yaml"},
                    .environment = {{"RANK", std::to_string(rank)},
                                    {"LOCAL_RANK", std::to_string(rank % tensor_parallel)},
                                    {"WORLD_SIZE", std::to_string(ranks_)},
                                    {"MASTER_ADDR", "gpu00000"},
                                    {"MASTER_PORT", "29500"},
                                    {"SLURM_JOB_ID", "1234567"}},
                    .python_version = "3.12.1",
                    .torch_version = "2.16.0",
                    .state = RunState::sleeping,
                    .python_stacks_read = true,
                    .idle = 70};
    for (int index = 0; index < 6; ++index) {
      process.sockets.push_back({fmt::format("10.1.{}.{}", rank >> 11, rank >> 3 & 255),
                                 static_cast<int>(random_() % 30000) + 30000, "10.1.0.0", 29500});
    }
    add_trace(process, rank, behaviour);
    add_threads(process, behaviour);
    return process;
  }

  int ranks_;
  std::string_view fault_;
  std::mt19937 random_{1};
  std::map<std::pair<int, Fate>, Behaviour> behaviours_;
  std::map<std::pair<Rank, int>, SharedList<Rank>> members_;
  Stack asleep_{{"/home/me/layers.py", 38, "forward"}, {"/home/me/train.py", 120, "<module>"}};
  std::vector<std::pair<std::string, Stack>> threads_{
      {"pt_main_thread", native_stack("cudaStreamSynchronize")},
      {"pt_autograd_0", native_stack("pop")},
      {"pt_nccl_watchdg", native_stack("watchdog")},
      {"pt_nccl_heartbt", native_stack("heartbeat")},
      {"NCCL Service", native_stack("service")},
      {"NCCL Progress", native_stack("progress")}};
};

}  // namespace
}  // namespace ddpdiag

int main(int argc, char** argv) try {
  using namespace ddpdiag;
  const int ranks = argc == 4 ? std::atoi(argv[1]) : 0;
  if (ranks <= 0 || ranks % 64 != 0)
    throw Error{"usage: generate_job MULTIPLE-OF-64 late|mismatch PATH"};
  Generator generator{ranks, argv[2]};
  std::vector<Snapshot> snapshots;
  snapshots.reserve(ranks / tensor_parallel);
  for (int host = 0; host < ranks / tensor_parallel; ++host)
    snapshots.push_back(generator.host(host));
  const std::filesystem::path path = argv[3];
  if (!is_directory(path)) {
    write_file_atomically(path, make_bundle(snapshots));
    return 0;
  }
  for (const Snapshot& one : snapshots)
    write_file_atomically(path / one.host, snapshot_to_json(one) + '\n');
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
