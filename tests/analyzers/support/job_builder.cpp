#include "tests/analyzers/support/job_builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/program/outline.h"
#include "analyzers/program/traceback.h"

namespace ddpdiag::testing {
namespace {

constexpr int launcher_pid = 50;

Rank rank_of(const Process& process) { return process.trace.communicators.front().group_rank; }

SiteId intern(Trace& trace, const Stack& site) {
  const auto known = std::ranges::find(trace.sites, site);
  if (known != trace.sites.end()) return static_cast<SiteId>(known - trace.sites.begin());
  trace.sites.push_back(site);
  return static_cast<SiteId>(trace.sites.size() - 1);
}

// Oldest first.
std::vector<Call*> calls_of(Process& process) {
  std::vector<Call*> all;
  for (Communicator& communicator : process.trace.communicators) {
    for (Call& call : communicator.collectives.edit()) all.push_back(&call);
    for (Call& call : communicator.transfers.edit()) all.push_back(&call);
  }
  std::ranges::sort(all, {}, &Call::order);
  return all;
}

void block(Process& process, Wait wait, const Stack& where) {
  Thread& main = process.threads.front();
  wait.since = snapshot_time - 5;
  wait.site = intern(process.trace, where);
  main = {.tid = main.tid,
          .state = RunState::sleeping,
          .cpu_share = 0.0,
          .python = where,
          .system_call = SystemCall{"futex", Resource::private_lock},
          .wait = wait};
}

void end(Process& process, const Ending& ending) {
  process.state = RunState::gone;
  process.ending = ending;
  process.python_stacks_read = false;
  process.threads.front().python.clear();
}

}  // namespace

Frame user_frame(int line, const std::string& function) { return {script, line, function}; }

Frame torch_frame(const std::string& file, const std::string& function) {
  return {"/venv/lib/python3.12/site-packages/torch/" + file, 100, function};
}

Frame library_frame(const std::string& file, const std::string& function) {
  return {"/usr/lib/python3.12/" + file, 100, function};
}

Stack call_site(int line, const std::string& function) {
  return {torch_frame("distributed/distributed_c10d.py", function), user_frame(line)};
}

Stack backward_site(int line) {
  return {torch_frame("autograd/graph.py", "_engine_run_backward"), user_frame(line)};
}

Stack ddp_site(int line, const std::string& method) {
  return {torch_frame("nn/parallel/distributed.py", method), user_frame(line)};
}

Operation all_reduce_of(std::int64_t count) {
  return {OpKind::all_reduce, DataType::float32, Reduction::sum, count};
}

Call& record_call(Process& process, int communicator, const Operation& op, const Stack& site) {
  std::uint64_t order = 0;
  for (const Communicator& any : process.trace.communicators) {
    for (const auto* calls : {&any.collectives, &any.transfers})
      order = std::max(order, calls->empty() ? 0 : calls->back().order);
  }
  Communicator& end = process.trace.communicators.at(communicator);
  Call call{.order = order + 1,
            .op = op,
            .site = intern(process.trace, site),
            .state = CallState::finished};
  process.trace.starts.push_back({call.order, snapshot_time - 5, process.pid});
  if (op.kind == OpKind::send || op.kind == OpKind::recv) {
    auto channel = std::ranges::find_if(end.channels.edit(), [&](const Channel& one) {
      return one.kind == op.kind && one.peer == op.peer;
    });
    call.seq = ++(channel != end.channels.edit().end()
                      ? *channel
                      : end.channels.edit().emplace_back(Channel{op.kind, op.peer}))
                     .count;
    return end.transfers.edit().emplace_back(call);
  }
  call.seq = ++end.collective_count;
  auto known = std::ranges::find_if(end.site_counts.edit(), [&](const SiteCount& one) {
    return one.site == call.site && one.kind == op.kind;
  });
  SiteCount& count =
      known != end.site_counts.edit().end()
          ? *known
          : end.site_counts.edit().emplace_back(SiteCount{call.site, op.kind, 0, call.seq});
  ++count.count;
  count.last_seq = call.seq;
  return end.collectives.edit().emplace_back(call);
}

Ranks& Ranks::with(const std::function<void(Process&)>& change) {
  for (Process* process : processes_) change(*process);
  return *this;
}

Communicator& Ranks::communicator(Process& process) const {
  return *std::ranges::find(process.trace.communicators, group_, &Communicator::name);
}

Ranks& Ranks::in_group(const std::string& name, const std::vector<Rank>& members, int line) {
  group_ = name;
  return with([&](Process& process) {
    auto& all = process.trace.communicators;
    if (std::ranges::count(all, name, &Communicator::name) > 0) return;
    all.push_back({.name = name,
                   .backend = all.front().backend,
                   .size = static_cast<int>(members.size()),
                   .group_rank = static_cast<int>(std::ranges::find(members, rank_of(process)) -
                                                  members.begin()),
                   .members = members,
                   .site = intern(process.trace, call_site(line, "new_group"))});
  });
}

Ranks& Ranks::call(const Operation& op, const Stack& site) {
  return with([&](Process& process) {
    record_call(process,
                static_cast<int>(&communicator(process) - process.trace.communicators.data()), op,
                site);
  });
}

Ranks& Ranks::send(int peer, int line, std::int64_t count) {
  return call({OpKind::send, DataType::float32, Reduction::unknown, count, peer},
              call_site(line, "send"));
}

Ranks& Ranks::recv(int peer, int line, std::int64_t count) {
  return call({OpKind::recv, DataType::float32, Reduction::unknown, count, peer},
              call_site(line, "recv"));
}

Ranks& Ranks::train_steps(int count, int line, int model, std::int64_t bucket) {
  for (int step = 0; step < count; ++step) {
    call(all_reduce_of(bucket), backward_site(line)).with([&](Process& process) {
      auto& models = process.trace.models;
      while (std::ssize(models) < model) {
        const int ordinal = static_cast<int>(models.size()) + 1;
        models.push_back({0, ordinal, intern(process.trace, ddp_site(10 + ordinal, "__init__"))});
      }
      Call& made = communicator(process).collectives.edit().back();
      made.model = model;
      made.step = ++models[model - 1].steps;
    });
  }
  return *this;
}

Ranks& Ranks::waiting() {
  return with([](Process& process) {
    Call& last = *calls_of(process).back();
    last.state = CallState::pending;
    block(process, {.calls = {last.order}}, Stack{process.trace.site(last.site)});
  });
}

Ranks& Ranks::queued(int count) {
  return with([&](Process& process) {
    const std::vector<Call*> all = calls_of(process);
    for (Call* call : std::span{all}.last(count)) {
      call->state = CallState::pending;
      call->launch.ticket = static_cast<std::uint32_t>(call->order);
    }
  });
}

Ranks& Ranks::waiting_for_stream(int line) {
  return with([&](Process& process) {
    block(process,
          {WaitKind::device, {calls_of(process).back()->order}, -1, "cudaStreamSynchronize"},
          {user_frame(line)});
  });
}

Ranks& Ranks::waiting_in(const Wait& wait, const Stack& where) {
  return with([&](Process& process) { block(process, wait, where); });
}

Ranks& Ranks::creating() {
  return with([&](Process& process) {
    Communicator& made = communicator(process);
    made.state = CommunicatorState::creating;
    const auto index = static_cast<int>(&made - process.trace.communicators.data());
    block(process, {WaitKind::create, {}, index}, Stack{process.trace.site(made.site)});
  });
}

Ranks& Ranks::connecting(const std::string& host, int port, int world_size) {
  return with([&](Process& process) {
    const Rank rank = rank_of(process);
    process.trace.communicators.clear();
    block(process, {WaitKind::store_connect}, call_site(3, "init_process_group"));
    process.trace.store = Store{host,
                                port,
                                rank == 0,
                                false,
                                rank,
                                world_size,
                                intern(process.trace, call_site(3, "init_process_group"))};
  });
}

Ranks& Ranks::computing(int line) {
  return with([&](Process& process) {
    process.threads.front() = {.tid = process.pid,
                               .state = RunState::running,
                               .cpu_share = 1.0,
                               .python = {user_frame(line)}};
  });
}

Ranks& Ranks::sleeping(int line, const SystemCall& call) {
  return with([&](Process& process) {
    process.threads.front() = {.tid = process.pid,
                               .state = RunState::sleeping,
                               .cpu_share = 0.0,
                               .python = {user_frame(line)},
                               .system_call = call};
  });
}

Ranks& Ranks::exited(int status, Seconds time) {
  return with([&](Process& process) { end(process, {status, std::nullopt, time}); });
}

Ranks& Ranks::killed(int signal, Seconds time) {
  return with([&](Process& process) { end(process, {std::nullopt, signal, time}); });
}

Ranks& Ranks::raised(const std::string& exception, int line, Seconds time) {
  return exited(1, time).with([&](Process& process) {
    const Printed printed = read_printed(fmt::format(
        "Traceback (most recent call last):\n  File \"{}\", line {}, in <module>\n    step()\n{}\n",
        script, line, exception));
    process.printed.exceptions.push_back(printed.exceptions.at(0));
    process.printed.mesh_failed = printed.mesh_failed;
  });
}

Ranks& Ranks::lost_connection(Seconds time) {
  with([](Process& process) { calls_of(process).back()->state = CallState::failed; });
  return raised("RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer", 61,
                time);
}

JobBuilder::JobBuilder(int world_size, const std::string& backend)
    : snapshot{.host = "node1", .taken_at = snapshot_time, .stall_after = 4},
      world_size_{world_size} {
  // Room for workers, so that references to processes stay valid.
  snapshot.processes.reserve(world_size + 8);
  for (Rank rank = 0; rank < world_size; ++rank) {
    Process& process = snapshot.processes.emplace_back(
        Process{.pid = 100 + rank, .parent_pid = launcher_pid, .started_at = 900});
    process.python_version = "3.12.1";
    process.torch_version = "2.10.0";
    process.state = RunState::sleeping;
    process.python_stacks_read = true;
    process.idle = 5;
    process.threads.emplace_back();
    process.trace.source = TraceSource::shim;
    process.trace.store = Store{"node1", 29500, false, true, rank, world_size};
    process.trace.communicators.push_back({.name = "0",
                                           .backend = backend,
                                           .is_world = true,
                                           .size = world_size,
                                           .group_rank = rank,
                                           .created_at = 910});
  }
  all().computing(1);
}

Ranks JobBuilder::ranks(const RankSet& which) {
  std::vector<Process*> processes;
  for (const Rank rank : which) processes.push_back(&process(rank));
  return Ranks{std::move(processes)};
}

Ranks JobBuilder::all() {
  RankSet world;
  for (Rank rank = 0; rank < world_size_; ++rank) world.insert(rank);
  return ranks(world);
}

Process& JobBuilder::add_worker(Rank rank, int loop_line, const Stack& doing,
                                const SystemCall& call) {
  ranks({rank}).sleeping(loop_line);
  Process& parent = process(rank);
  parent.threads.front().python = {torch_frame("utils/data/dataloader.py", "_try_get_data"),
                                   user_frame(loop_line)};
  std::vector<Frame> stack = doing.items();
  stack.insert(stack.end(),
               {torch_frame("utils/data/_utils/worker.py", "_worker_loop"),
                library_frame("multiprocessing/process.py", "_bootstrap"), user_frame(loop_line)});
  const int pid = parent.pid + 1000;
  Process worker{.pid = pid,
                 .parent_pid = parent.pid,
                 .forked = true,
                 .started_at = 950,
                 .python_version = "3.12.1",
                 .state = RunState::sleeping};
  worker.python_stacks_read = true;
  worker.threads.push_back({.tid = pid,
                            .state = RunState::sleeping,
                            .cpu_share = 0.0,
                            .python = stack,
                            .system_call = call});
  parent.trace.forks.push_back({pid, intern(parent.trace, {user_frame(loop_line)}), {"Gloo"}});
  return snapshot.processes.emplace_back(std::move(worker));
}

void JobBuilder::source(int first, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) snapshot.sources.lines[script][first++] = line;
  snapshot.sources.outlines[script] = parse_outline(script, snapshot.sources.lines[script]);
}

Finding JobBuilder::root_cause() const {
  const JobDiagnosis job = diagnosis();
  REQUIRE(!job.findings.empty());
  const Finding& finding = job.root_cause();
  CHECK(!finding.summary.empty());
  CHECK(!finding.fix.empty());
  CHECK(finding.evidence.size() + finding.rows.size() > 0);
  return finding;
}

bool shows_line(const Finding& finding, int line) {
  return std::ranges::count(finding.locations, line, &Location::line) > 0;
}

bool says(const Finding& finding, std::string_view words) {
  std::string text = finding.summary + '\n' + finding.fix;
  for (const std::string& sentence : finding.evidence) text += '\n' + sentence;
  for (const Row& row : finding.rows)
    text += fmt::format("\n{} {} {}", row.ranks.text(), row.action, row.arguments);
  const bool found = text.find(words) != std::string::npos;
  if (!found) MESSAGE(text);
  return found;
}

}  // namespace ddpdiag::testing
