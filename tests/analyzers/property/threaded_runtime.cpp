#include "tests/analyzers/property/threaded_runtime.h"

#include <algorithm>

namespace ddpdiag::testing {
namespace {

using Absence = ThreadedRuntime::Absence;

// All span the world. A rank may try the last one, which its peers need not join.
constexpr int group_count = 4;
constexpr int optional_group = group_count - 1;

const SystemCall untimed_lock{"futex", Resource::private_lock};

int tid_of(const Process& process, int thread) { return process.pid + 1000 * thread; }

Stack in_thread(std::vector<Frame> frames, bool is_main) {
  frames.push_back(is_main ? user_frame(80) : library_frame("threading.py", "_bootstrap"));
  return frames;
}

void show_absence(Thread& thread, Absence absence, bool is_main) {
  const auto sleep_in = [&](std::vector<Frame> frames, const SystemCall& call) {
    thread.python = in_thread(std::move(frames), is_main);
    thread.system_call = call;
  };
  switch (absence) {
    case Absence::in_library:
      return sleep_in({library_frame("site-packages/saver/upload.py", "run")},
                      {"clock_nanosleep", Resource::timer});
    case Absence::in_event_loop:
      return sleep_in({library_frame("selectors.py", "select"),
                       library_frame("asyncio/base_events.py", "run_forever")},
                      {"epoll_wait"});
    case Absence::on_condition:
      return sleep_in({library_frame("threading.py", "wait"), library_frame("queue.py", "get")},
                      untimed_lock);
    case Absence::for_child:
      return sleep_in({library_frame("subprocess.py", "_try_wait")}, {"wait4", Resource::child});
    case Absence::for_process_pool:
      return sleep_in({library_frame("threading.py", "wait"),
                       library_frame("concurrent/futures/_base.py", "result")},
                      untimed_lock);
    case Absence::native:
      if (!is_main) return void(thread.entry = Frame{"/opt/libsaver.so", 0, "run", true});
      break;
    default:
      break;
  }
  thread.state = RunState::running;
  thread.cpu_share = 1;
  thread.python = in_thread({user_frame(30, "work")}, is_main);
}

void add_services(Process& process) {
  process.threads.push_back(
      {.tid = tid_of(process, 50),
       .python = in_thread({library_frame("multiprocessing/queues.py", "_feed")}, false)});
  process.threads.push_back(
      {.tid = tid_of(process, 51), .entry = Frame{"/lib/libgomp.so.1", 0, "", true}});
}

}  // namespace

ThreadedRuntime::ThreadedRuntime(Random& random)
    : random_{random}, on_gpu_{pick(random, 0, 2) == 0}, ranks_(pick(random, 2, 4)) {
  std::vector<int> groups(pick(random, 2, 6));
  for (int& group : groups) group = pick(random, 0, optional_group - 1);
  for (ModelRank& rank : ranks_) write_program(rank, groups);
}

void ThreadedRuntime::write_program(ModelRank& rank, std::vector<int> groups) {
  using enum Action::Kind;
  const auto chance = [&](int one_in) { return pick(random_, 1, one_in) == 1; };
  const auto away = [&] {
    return Action{pause, pick(random_, 0, static_cast<int>(Absence::native))};
  };
  if (chance(3))
    std::swap(groups.front(), groups[pick(random_, 1, static_cast<int>(groups.size()) - 1)]);
  rank.has_services = chance(2);
  rank.threads.resize(1);
  std::vector<Action> main;
  std::vector<Action> at_end;
  for (const int group : groups) {
    if (chance(6)) main.push_back(away());
    if (chance(10))
      main.insert(main.end(), {{start_call, optional_group}, {timed_wait, optional_group}});
    std::vector<Action>& later = chance(2) ? main : at_end;
    if (!chance(3)) {
      main.push_back({start_call, group});
      (chance(4) ? later : main).push_back({wait, group});
      continue;
    }
    const int helper = static_cast<int>(rank.threads.size());
    rank.threads.push_back({{away(), {start_call, group}, {wait, group}}, false, chance(2)});
    main.push_back({spawn, helper});
    later.push_back({join, helper});
  }
  main.insert(main.end(), at_end.begin(), at_end.end());
  main.push_back(away());
  rank.threads.front() = {std::move(main), true};
}

int ThreadedRuntime::count_of(Rank rank, int group) const {
  return static_cast<int>(std::ranges::count(ranks_[rank].calls, group, &MadeCall::group));
}

bool ThreadedRuntime::is_complete(const MadeCall& call) const {
  for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
    if (count_of(rank, call.group) < call.seq) return false;
  }
  return true;
}

std::vector<std::uint64_t> ThreadedRuntime::awaited_by(Rank rank, int thread, int group) const {
  std::vector<std::uint64_t> orders;
  std::uint64_t order = 0;
  for (const MadeCall& call : ranks_[rank].calls) {
    ++order;
    if (call.thread == thread && (group < 0 || call.group == group) && !is_complete(call))
      orders.push_back(order);
  }
  return orders;
}

bool ThreadedRuntime::can_go_on(Rank rank, int thread, bool after_a_while) const {
  const ModelThread& own = ranks_[rank].threads[thread];
  if (!own.is_started || own.is_done()) return false;
  const Action::Kind kind = own.actions[own.next].kind;
  const int subject = own.actions[own.next].subject;
  switch (kind) {
    case Action::Kind::pause:
      return after_a_while;
    case Action::Kind::timed_wait:
      return after_a_while || awaited_by(rank, thread, subject).empty();
    case Action::Kind::wait:
      return awaited_by(rank, thread, subject).empty();
    case Action::Kind::join:
      return ranks_[rank].threads[subject].is_done();
    default:
      return true;
  }
}

bool ThreadedRuntime::step() {
  std::vector<std::pair<Rank, int>> ready;
  for (const bool after_a_while : {false, true}) {
    if (!ready.empty()) break;
    for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
      for (int thread = 0; thread < std::ssize(ranks_[rank].threads); ++thread) {
        if (can_go_on(rank, thread, after_a_while)) ready.emplace_back(rank, thread);
      }
    }
  }
  if (ready.empty()) return false;
  const auto [rank, thread] = ready[pick(random_, 0, static_cast<int>(ready.size()) - 1)];
  ModelThread& own = ranks_[rank].threads[thread];
  const auto [kind, subject] = own.actions[own.next++];
  if (kind == Action::Kind::spawn) ranks_[rank].threads[subject].is_started = true;
  if (kind == Action::Kind::start_call)
    ranks_[rank].calls.push_back({subject, count_of(rank, subject) + 1, thread});
  return true;
}

bool ThreadedRuntime::has_finished() const {
  return std::ranges::all_of(ranks_,
                             [](const ModelRank& rank) { return rank.threads.front().is_done(); });
}

Thread ThreadedRuntime::picture(const Process& process, Rank rank, int index) const {
  const ModelThread& own = ranks_[rank].threads[index];
  const bool is_main = index == 0;
  Thread thread{
      .tid = tid_of(process, index),
      .state = RunState::sleeping,
      .cpu_share = 0.0,
      .system_call = untimed_lock,
      .communicates = std::ranges::count(ranks_[rank].calls, index, &MadeCall::thread) > 0};
  if (own.is_done()) {
    thread.python = in_thread({library_frame("concurrent/futures/thread.py", "_worker")}, false);
    return thread;
  }
  const Action::Kind kind = own.actions[own.next].kind;
  const int subject = own.actions[own.next].subject;
  const auto wait_in = [&](const char* function, int group) {
    thread.python = in_thread(call_site(20).items(), is_main);
    thread.wait = Wait{.kind = on_gpu_ ? WaitKind::device : WaitKind::calls,
                       .calls = awaited_by(rank, index, group),
                       .detail = on_gpu_ ? function : "",
                       .timed = kind == Action::Kind::timed_wait,
                       .since = snapshot_time - 5};
    thread.system_call = SystemCall{"futex", Resource::private_lock, "", {}, thread.wait->timed};
  };
  const Absence absence =
      kind == Action::Kind::pause ? static_cast<Absence>(subject) : Absence::computing;
  if (kind == Action::Kind::wait || kind == Action::Kind::timed_wait) {
    wait_in("cudaStreamSynchronize", subject);
  } else if (absence == Absence::allocating && on_gpu_) {
    wait_in("cudaHostAlloc", -1);
  } else if (kind == Action::Kind::join && !ranks_[rank].threads[subject].is_done()) {
    thread.joins = tid_of(process, subject);
    thread.python = in_thread({ranks_[rank].threads[subject].is_pooled
                                   ? library_frame("concurrent/futures/_base.py", "result")
                                   : library_frame("threading.py", "join")},
                              is_main);
  } else {
    thread.system_call.reset();
    show_absence(thread, absence, is_main);
  }
  return thread;
}

JobBuilder ThreadedRuntime::snapshot() const {
  const int size = static_cast<int>(ranks_.size());
  JobBuilder job{size, on_gpu_ ? "nccl" : "gloo"};
  std::vector<Rank> world(size);
  for (Rank rank = 0; rank < size; ++rank) world[rank] = rank;
  for (int group = 1; group < group_count; ++group)
    job.all().in_group(std::to_string(group), world);
  for (const Rank rank : world) {
    const ModelRank& own = ranks_[rank];
    Process& process = job.process(rank);
    process.environment = {{"RANK", std::to_string(rank)},
                           {"WORLD_SIZE", std::to_string(size)},
                           {"MASTER_ADDR", "node1"},
                           {"MASTER_PORT", "29500"}};
    for (const MadeCall& made : own.calls) {
      Call& call = record_call(process, made.group, all_reduce_of(8), call_site(20));
      process.trace.starts.back().thread = tid_of(process, made.thread);
      if (!is_complete(made)) call.state = CallState::pending;
      if (on_gpu_)
        call.launch = {.ticket = static_cast<std::uint32_t>(call.order),
                       .stream = static_cast<std::uint8_t>(made.group)};
    }
    if (own.threads.front().is_done()) {
      job.ranks({rank}).exited(0);
      continue;
    }
    process.threads.clear();
    for (int index = 0; index < std::ssize(own.threads); ++index) {
      const ModelThread& thread = own.threads[index];
      if (thread.is_started && (!thread.is_done() || thread.is_pooled))
        process.threads.push_back(picture(process, rank, index));
    }
    if (own.has_services) add_services(process);
    process.thread_count = static_cast<int>(process.threads.size());
  }
  return job;
}

}  // namespace ddpdiag::testing
