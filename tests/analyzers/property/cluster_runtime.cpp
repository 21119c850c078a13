#include "tests/analyzers/property/cluster_runtime.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

namespace ddpdiag::testing {
namespace {

constexpr int pids_of_a_job = 1000;
constexpr int hosts_of_a_job = 2;
constexpr int master_port = 29500;

int index_of(const Process& process) { return process.pid % pids_of_a_job; }

}  // namespace

ClusterRuntime::ClusterRuntime(Random& random)
    : random_{random}, network_{static_cast<Network>(pick(random, 0, 2))} {
  for (int job = pick(random, 0, 1); job < 2; ++job) draw_job(job);
  if (pick(random, 0, 3) != 0) return;
  std::vector<Action>& actions = processes_[pick(random, 0, 1)].actions;
  const auto call = std::ranges::find(actions, Action::Kind::call, &Action::kind);
  if (call != actions.end()) actions.erase(call);
}

// The first rank of a launcher is on the first host, and its last on the second.
std::vector<int> ClusterRuntime::launch(int job, int count) {
  std::vector<int> ranks;
  for (int rank = 0; rank < count; ++rank) {
    ranks.push_back(static_cast<int>(processes_.size()));
    processes_.push_back(
        {.job = job,
         .host = hosts_of_a_job * job + (2 * rank >= count ? 1 : 0),
         .environment = {{"RANK", std::to_string(rank)}, {"WORLD_SIZE", std::to_string(count)}}});
  }
  return ranks;
}

int ClusterRuntime::open(ModelGroup group) {
  const int index = static_cast<int>(groups_.size());
  for (const int member : group.members)
    processes_[member].actions.push_back({Action::Kind::create, index});
  groups_.push_back(std::move(group));
  return index;
}

// All processes keep to one order of the calls, so they finish.
void ClusterRuntime::draw_work(std::span<const int> groups) {
  for (int count = pick(random_, 2, 6); count > 0; --count) {
    const int group = groups[pick(random_, 0, static_cast<int>(groups.size()) - 1)];
    for (const int member : groups_[group].members) {
      std::vector<Action>& actions = processes_[member].actions;
      if (pick(random_, 0, 3) == 0) actions.push_back({Action::Kind::sleep});
      const bool blocks = pick(random_, 0, 2) != 0;
      actions.push_back({blocks ? Action::Kind::call : Action::Kind::start_call, group});
    }
  }
  for (const int group : groups) {
    for (const int member : groups_[group].members)
      processes_[member].actions.push_back({Action::Kind::call, group});
  }
}

void ClusterRuntime::add_helpers(std::span<const int> ranks) {
  std::vector<int> helpers;
  for (const int rank : ranks) {
    helpers.push_back(static_cast<int>(processes_.size()));
    const ModelProcess parent = processes_[rank];
    processes_.push_back({parent.job, parent.host, rank, parent.environment});
  }
  const int port = master_port + 7 * pick(random_, 0, 1);
  draw_work(std::array{open({ModelGroup::Kind::world, "0", port, helpers})});
}

void ClusterRuntime::draw_job(int job) {
  using Kind = ModelGroup::Kind;
  const bool has_engine_world = pick(random_, 0, 2) == 0;
  const bool has_one_launcher = !has_engine_world || pick(random_, 0, 1) == 0;
  std::vector<int> trainers = launch(job, has_one_launcher ? 4 : 2);
  std::vector<int> engines =
      has_one_launcher ? std::vector{trainers[1], trainers[3]} : launch(job, 2);
  if (has_engine_world && has_one_launcher) trainers = {trainers[0], trainers[2]};

  std::vector<int> groups{open({Kind::world, "0", master_port, trainers})};
  if (has_engine_world) groups.push_back(open({Kind::world, "0", master_port + 1, engines}));
  const int last = static_cast<int>(trainers.size()) - 1;
  groups.push_back(open({Kind::listed, "1", 0, {trainers[0], trainers[last]}, {0, last}}));
  if (has_engine_world) groups.push_back(open({Kind::listed, "1", 0, engines, {0, 1}}));
  if (!has_engine_world && pick(random_, 0, 1) == 0) {
    groups.push_back(open({Kind::listed,
                           "2",
                           0,
                           {trainers[0], trainers[1], trainers[2]},
                           {0, 1, 2},
                           {trainers[pick(random_, 0, 2)]}}));
  }
  for (int side = pick(random_, has_engine_world ? 1 : 0, 2); side > 0; --side) {
    const int sender = trainers[side == 1 ? 0 : trainers.size() / 2];
    groups.push_back(
        open({Kind::side, "updates", master_port + 1 + side, {sender, engines[1], engines[0]}}));
  }
  draw_work(groups);
  if (pick(random_, 0, 2) == 0) add_helpers(trainers);
  if (has_engine_world || pick(random_, 0, 1) == 0) return;

  for (const int group : groups) {
    for (const int member : groups_[group].members)
      processes_[member].actions.push_back({Action::Kind::close, group});
  }
  const std::vector finalists{trainers[3], trainers[1], trainers[2]};
  draw_work(std::array{open({Kind::world, "0", master_port + 5 * pick(random_, 0, 1), finalists}),
                       open({Kind::listed, "1", 0, {finalists[0], finalists[2]}, {0, 2}})});
}

int ClusterRuntime::count_of(int process, int group, bool creations) const {
  return static_cast<int>(
      std::ranges::count_if(processes_[process].begun(), [&](const Action& one) {
        const bool is_call = one.kind == Action::Kind::call || one.kind == Action::Kind::start_call;
        return one.group == group && (creations ? one.kind == Action::Kind::create : is_call);
      }));
}

bool ClusterRuntime::all_have(int group, int count, bool creations) const {
  return std::ranges::all_of(groups_[group].members, [&](int member) {
    return count_of(member, group, creations) >= count;
  });
}

bool ClusterRuntime::is_done(int process) const {
  return processes_[process].next == processes_[process].actions.size();
}

bool ClusterRuntime::can_go_on(int process) const {
  const ModelProcess& own = processes_[process];
  if (is_done(process) || (own.parent >= 0 && processes_[own.parent].next == 0)) return false;
  const auto [kind, group] = own.actions[own.next];
  if (!own.has_begun_next || kind == Action::Kind::start_call || kind == Action::Kind::close)
    return true;
  const bool creates = kind == Action::Kind::create;
  return kind != Action::Kind::sleep && all_have(group, count_of(process, group, creates), creates);
}

bool ClusterRuntime::step() {
  std::vector<int> ready;
  std::vector<int> asleep;
  for (int index = 0; index < std::ssize(processes_); ++index) {
    if (can_go_on(index)) ready.push_back(index);
    const ModelProcess& own = processes_[index];
    if (own.has_begun_next && own.actions[own.next].kind == Action::Kind::sleep)
      asleep.push_back(index);
  }
  const std::vector<int>& movers = ready.empty() ? asleep : ready;
  if (movers.empty()) return false;
  ModelProcess& own = processes_[movers[pick(random_, 0, static_cast<int>(movers.size()) - 1)]];
  own.has_begun_next = !own.has_begun_next;
  if (!own.has_begun_next) ++own.next;
  return true;
}

bool ClusterRuntime::has_finished() const {
  return std::ranges::all_of(processes_,
                             [](const auto& one) { return one.next == one.actions.size(); });
}

int ClusterRuntime::job_of(const Process& process) { return process.pid / pids_of_a_job - 1; }

std::string ClusterRuntime::master_of(int job) const {
  if (network_ == Network::loopback) return "127.0.0.1";
  return fmt::format("10.0.{}.1", network_ == Network::own_names ? job : 0);
}

void ClusterRuntime::record(int index, Process& process) const {
  const ModelProcess& own = processes_[index];
  Trace& trace = process.trace = {.source = TraceSource::shim};
  trace.network = 1 + (network_ == Network::loopback ? own.job : own.host);
  Ranks self{{&process}};
  self.sleeping(40);
  std::map<int, int> ends;  // By group.
  std::map<int, int> made;
  for (const Action& action : own.begun()) {
    const ModelGroup& group = groups_[action.group];
    const bool is_latest = own.has_begun_next && &action == &own.begun().back();
    if (action.kind == Action::Kind::sleep) continue;
    if (group.unrecorded_by.contains(index)) {
      trace.lacks_groups = true;
    } else if (action.kind == Action::Kind::create) {
      const int size = static_cast<int>(group.members.size());
      const int place =
          static_cast<int>(std::ranges::find(group.members, index) - group.members.begin());
      ends[action.group] = static_cast<int>(trace.communicators.size());
      Communicator& end = trace.communicators.emplace_back(
          Communicator{.name = group.name,
                       .backend = "gloo",
                       .is_world = group.kind == ModelGroup::Kind::world,
                       .size = size,
                       .group_rank = place,
                       .members = group.list,
                       .created_at = process.started_at + 1 + 0.01 * action.group});
      if (group.list.empty()) end.venue = Venue{master_of(own.job), group.port};
      if (end.is_world)
        trace.store = Store{master_of(own.job), group.port, false, true, place, size};
      if (!is_latest || all_have(action.group, 1, true)) continue;
      end.state = CommunicatorState::creating;
      self.waiting_in({WaitKind::create, {}, ends[action.group]}, call_site(5, "new_group"));
    } else if (action.kind == Action::Kind::close) {
      trace.communicators[ends.at(action.group)].state = CommunicatorState::closed;
    } else {
      const Stack site = call_site(100 + action.group);
      Call& call =
          record_call(process, ends.at(action.group), all_reduce_of(action.group + 1), site);
      if (all_have(action.group, ++made[action.group], false)) continue;
      call.state = CallState::pending;
      if (is_latest && action.kind == Action::Kind::call)
        self.waiting_in({.calls = {call.order}}, site);
    }
  }
}

// A store's server is its group's first member.
void ClusterRuntime::connect(std::vector<Snapshot>& hosts) const {
  const auto living = [&](int index) -> Process* {
    auto& all = hosts[processes_[index].host].processes;
    const auto found = std::ranges::find(all, index, index_of);
    return found == all.end() || found->state == RunState::gone ? nullptr : &*found;
  };
  for (int index = 0; index < std::ssize(groups_); ++index) {
    const ModelGroup& group = groups_[index];
    const auto first = std::ranges::find_if(groups_, [&](const ModelGroup& other) {
      return other.port == group.port &&
             processes_[other.members[0]].job == processes_[group.members[0]].job;
    });
    Process* server = living(first->members[0]);
    if (group.port == 0 || server == nullptr) continue;
    const std::string master = master_of(job_of(*server));
    server->sockets.push_back(
        {.local_address = master, .local_port = group.port, .listening = true});
    for (const int member : group.members) {
      Process* client = living(member);
      if (client == nullptr || count_of(member, index, true) == 0) continue;
      const int port = 40000 + 100 * index + member;
      client->sockets.push_back({master, port, master, group.port});
      server->sockets.push_back({master, group.port, master, port});
    }
  }
}

std::vector<Snapshot> ClusterRuntime::snapshots() const {
  const JobBuilder pattern{1};
  std::vector<Snapshot> hosts(std::size_t{2} * hosts_of_a_job, pattern.snapshot);
  for (int host = 0; host < std::ssize(hosts); ++host) {
    hosts[host].host = fmt::format("node{}", host);
    hosts[host].processes.clear();
  }
  for (int index = 0; index < std::ssize(processes_); ++index) {
    const ModelProcess& own = processes_[index];
    if (own.begun().empty()) continue;
    Process& process = hosts[own.host].processes.emplace_back(pattern.snapshot.processes.front());
    const int first_pid = pids_of_a_job * (own.job + 1);
    process.pid = first_pid + index;
    process.environment = own.environment;
    if (own.parent >= 0) {
      process.parent_pid = first_pid + own.parent;
      process.started_at += 20;
    }
    record(index, process);
    process.thread_count = 1;
    // A helper waits for its next task until its rank ends it.
    if (is_done(index) && own.parent < 0) Ranks{{&process}}.exited(0);
    if (!is_done(index) || own.parent < 0 || !is_done(own.parent)) continue;
    Ranks{{&process}}.killed(SIGTERM, 989);
    process.sent_signal = SentSignal{SIGTERM, process.parent_pid, 989};
  }
  connect(hosts);
  // One job's first host is followed by the other's second.
  std::swap(hosts[1], hosts[3]);
  return hosts;
}

}  // namespace ddpdiag::testing
