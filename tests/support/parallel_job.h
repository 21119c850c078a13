// A simulated job with data, tensor and pipeline parallelism, whose work takes given times. It
// shares no code with the replay, which is tested and timed on what it leaves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag::testing {

enum class Part : std::uint8_t { loading, forward, backward };

struct Task {
  Rank rank = 0;
  int step = 0;
  int microbatch = 0;
  Part part = Part::loading;
};

enum class Recording : std::uint8_t {
  gloo_ring,     // The program waits for each call.
  nccl_ring,     // Its host runs ahead, and waits for its GPU once in a step.
  dump,          // With the GPUs' durations.
  wrapped_dump,  // Only its latest calls, of which the transfers have no numbers.
};

struct Layout {
  int tensor = 1;
  int replicas = 1;
  int stages = 1;
  int microbatches = 1;
  int steps = 30;
  bool alternates = true;  // One forward and one backward in turn; else all forwards first.
  Recording recording = Recording::gloo_ring;

  [[nodiscard]] int size() const { return tensor * replicas * stages; }
  [[nodiscard]] int stage_of(Rank rank) const { return rank / (tensor * replicas); }
  [[nodiscard]] int replica_of(Rank rank) const { return rank / tensor % replicas; }
};

class ParallelJob {
 public:
  using WorkTime = std::function<Seconds(const Task&)>;

  ParallelJob(const Layout& layout, const WorkTime& work) : layout_{layout}, ranks_(layout.size()) {
    for (Rank rank = 0; rank < layout.size(); ++rank) add_groups(rank);
    for (int step = 0; step < layout.steps; ++step) {
      for (Rank rank = 0; rank < layout.size(); ++rank) plan_step(rank, step, work);
      run_step(step);
    }
  }

  [[nodiscard]] Seconds length() const {
    return std::ranges::max_element(ranks_, {}, &RankState::gpu)->gpu;
  }

  // Each rank has a host and a clock of its own.
  std::vector<Snapshot> snapshots() && {
    std::vector<Snapshot> hosts;
    const Seconds end = length();
    for (Rank rank = 0; rank < layout_.size(); ++rank) {
      Trace& trace = ranks_[rank].trace;
      const Seconds boot = 1000 + rank * 37 % 101;
      for (CallStart& start : trace.starts) start.time += boot;
      for (PaceMark& mark : trace.marks) mark.time += boot;
      if (layout_.recording == Recording::wrapped_dump) keep_latest_calls(trace);
      trace.store = Store{"node0", 29500, false, true, rank, layout_.size()};
      Snapshot& host = hosts.emplace_back(Snapshot{
          .host = "node" + std::to_string(rank), .taken_at = boot + end, .stall_after = 60});
      host.processes.push_back({.pid = 100,
                                .imported = ImportedPlace{0, rank, layout_.size()},
                                .state = RunState::gone,
                                .trace = std::move(trace)});
    }
    return hosts;
  }

 private:
  static constexpr Seconds transfer_time = 0.001;
  enum GroupIndex : std::uint8_t { world, tensor, data, pipeline };

  struct Exchange {
    GroupIndex group = world;
    OpKind kind = OpKind::all_reduce;
    int peer = -1;
  };
  // Some work, and then calls that are made together and waited for together.
  struct Action {
    Seconds work = 0;
    std::vector<Exchange> calls;
  };
  using MeetingKey = std::tuple<GroupIndex, Rank, int, int, std::uint64_t>;
  struct Meeting {
    int missing = 0;
    Seconds ready = 0;
  };
  struct RankState {
    Trace trace;
    std::vector<Action> plan;
    std::size_t next = 0;
    std::vector<const Meeting*> awaited;
    std::map<std::pair<OpKind, int>, std::uint64_t> transfers;
    Seconds host = 0;
    Seconds gpu = 0;
    Seconds waited = 0;
  };

  [[nodiscard]] bool is_ring() const { return layout_.recording <= Recording::nccl_ring; }

  void add_groups(Rank rank) {
    Trace& trace = ranks_[rank].trace;
    trace.source = is_ring() ? TraceSource::shim : TraceSource::flight_recorder;
    trace.has_gpu_times = !is_ring();
    const char* backend = layout_.recording == Recording::gloo_ring ? "gloo" : "nccl";
    trace.communicators.push_back({"0", backend, 0, true, layout_.size(), rank});
    int stride = 1;
    for (const int size : {layout_.tensor, layout_.replicas, layout_.stages}) {
      const int group_rank = rank / stride % size;
      const Rank first = rank - group_rank * stride;
      const std::string name =
          std::to_string(trace.communicators.size() * layout_.size() + std::size_t(first));
      SharedList<Rank>& members = members_[name];
      while (std::ssize(members) < size) members.push_back(first + int(members.size()) * stride);
      trace.communicators.push_back({name, backend, 0, false, size, group_rank, members});
      stride *= size;
    }
  }

  void plan_step(Rank rank, int step, const WorkTime& work) {
    std::vector<Action>& plan = ranks_[rank].plan = {{work({rank, step})}};
    const int stage = layout_.stage_of(rank);
    const auto exchange = [&](std::initializer_list<Exchange> calls) {
      for (const Exchange& call : calls) {
        const bool is_real = call.group == pipeline ? call.peer >= 0 && call.peer < layout_.stages
                                                    : size_of(rank, call.group) > 1;
        if (is_real) plan.back().calls.push_back(call);
      }
      if (!plan.back().calls.empty()) plan.emplace_back();
    };
    const auto compute = [&](int microbatch, Part part) {
      plan.back().work += work({rank, step, microbatch, part});
      exchange({{tensor}});
    };
    const Exchange recv_input{pipeline, OpKind::recv, stage - 1};
    const Exchange send_output{pipeline, OpKind::send, stage + 1};
    const Exchange recv_gradient{pipeline, OpKind::recv, stage + 1};
    const Exchange send_gradient{pipeline, OpKind::send, stage - 1};
    const int count = layout_.microbatches;
    const int warm_up = layout_.alternates ? std::min(layout_.stages - stage - 1, count) : count;
    for (int index = 0; index < warm_up; ++index) {
      exchange({recv_input});
      compute(index, Part::forward);
      exchange({send_output});
    }
    if (warm_up < count) exchange({recv_input});
    for (int index = warm_up; index < count; ++index) {
      compute(index, Part::forward);
      exchange({send_output, recv_gradient});
      compute(index - warm_up, Part::backward);
      index + 1 < count ? exchange({send_gradient, recv_input}) : exchange({send_gradient});
    }
    for (int index = count - warm_up; index < count; ++index) {
      exchange({recv_gradient});
      compute(index, Part::backward);
      exchange({send_gradient});
    }
    exchange({{data}});
    exchange({{world}});
    plan.pop_back();
    ranks_[rank].next = 0;
  }

  [[nodiscard]] int size_of(Rank rank, GroupIndex group) const {
    return ranks_[rank].trace.communicators[group].size;
  }

  void run_step(int step) {
    meetings_.clear();
    for (bool moves = true; moves;) {
      moves = false;
      for (Rank rank = 0; rank < layout_.size(); ++rank) {
        while (advance(rank)) moves = true;
      }
    }
    for (RankState& rank : ranks_) {
      if (rank.next != rank.plan.size()) throw std::logic_error{"the simulated job hangs"};
      wait_for_gpu(rank);
      if (!is_ring()) continue;
      rank.trace.marks.push_back({.time = rank.host,
                                  .waited = rank.waited,
                                  .calls = rank.trace.starts.size(),
                                  .steps = static_cast<std::uint64_t>(step + 1)});
    }
  }

  void wait_for_gpu(RankState& rank) const {
    if (is_ring()) rank.trace.starts.back().waited += rank.gpu - rank.host;
    rank.waited += rank.gpu - rank.host;
    rank.host = rank.gpu;
  }

  bool advance(Rank rank) {
    RankState& own = ranks_[rank];
    if (own.next == own.plan.size()) return false;
    const Action& action = own.plan[own.next];
    if (own.awaited.empty()) {
      own.host += action.work;
      for (const Exchange& call : action.calls) make_call(rank, call);
      return true;
    }
    if (std::ranges::any_of(own.awaited, &Meeting::missing)) return false;
    for (const Meeting* meeting : own.awaited)
      own.gpu = std::max(own.gpu, meeting->ready + transfer_time);
    for (CallStart& start : std::span{own.trace.starts}.last(own.awaited.size()))
      start.duration = own.gpu - start.time;
    if (layout_.recording != Recording::nccl_ring) wait_for_gpu(own);
    own.awaited.clear();
    ++own.next;
    return true;
  }

  void make_call(Rank rank, const Exchange& exchange) {
    RankState& own = ranks_[rank];
    Communicator& group = own.trace.communicators[exchange.group];
    const bool transfers = is_transfer(exchange.kind);
    Call call{.seq = ++(transfers ? own.transfers[{exchange.kind, exchange.peer}]
                                  : group.collective_count),
              .order = own.trace.starts.size() + 1,
              .op = {exchange.kind, DataType::float32, Reduction::unknown, 64, exchange.peer},
              .state = CallState::finished};
    if (layout_.recording == Recording::nccl_ring)
      call.launch.ticket = static_cast<std::uint32_t>(call.order - own.awaited.size());
    (transfers ? group.transfers : group.collectives).push_back(call);
    own.trace.starts.push_back({call.order, own.host});
    const int self = transfers ? group.group_rank : -1;
    const bool sends = exchange.kind == OpKind::send;
    const MeetingKey key{exchange.group, group.members.empty() ? 0 : group.members[0],
                         sends ? self : exchange.peer, sends ? exchange.peer : self, call.seq};
    Meeting& meeting =
        meetings_.try_emplace(key, Meeting{transfers ? 2 : group.size}).first->second;
    --meeting.missing;
    meeting.ready = std::max({meeting.ready, own.host, own.gpu});
    own.awaited.push_back(&meeting);
  }

  // As many on every rank, so that the busier ones reach back less far.
  void keep_latest_calls(Trace& trace) {
    if (capacity_ == 0) capacity_ = trace.starts.size() * 9 / 10;
    if (trace.starts.size() <= capacity_) return;
    trace.starts.erase(trace.starts.begin(), trace.starts.end() - std::ptrdiff_t(capacity_));
    for (Communicator& group : trace.communicators) {
      for (SharedList<Call>* calls : {&group.collectives, &group.transfers}) {
        std::erase_if(calls->edit(),
                      [&](const Call& call) { return call.order < trace.starts.front().order; });
      }
      for (Call& call : group.transfers.edit()) call.seq = 0;
    }
  }

  Layout layout_;
  std::vector<RankState> ranks_;
  std::map<std::string, SharedList<Rank>> members_;
  std::map<MeetingKey, Meeting> meetings_;
  std::size_t capacity_ = 0;
};

}  // namespace ddpdiag::testing
