#include "analyzers/progress/wait_chain.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/libraries/worker_loops.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

std::optional<Rank> rank_of(const Process& process) {
  const auto& all = process.trace.communicators;
  const auto world = std::ranges::find_if(all, &Communicator::is_world);
  // After a second world, its number in the job is not known here.
  const auto is_renumbered = [&](const Communicator& end) {
    return end.is_world && end.group_rank != world->group_rank;
  };
  return world == all.end() || std::ranges::any_of(all, is_renumbered)
             ? std::nullopt
             : std::optional{world->group_rank};
}

std::string name_holder(const Snapshot& snapshot, const SystemCall& call) {
  if (call.holders.empty()) return {};
  const int pid = call.holders.front();
  const Process* process = find_process(snapshot, pid);
  const auto rank = process != nullptr ? rank_of(*process) : std::nullopt;
  return rank ? fmt::format("rank {}", *rank) : fmt::format("process {}", pid);
}

Link link_to(const Process& process, std::string_view noun) {
  Link link{&process, process.threads.empty() ? nullptr : &process.threads.front()};
  link.role = fmt::format("{} {}", noun, process.pid);
  if (!process.forked && !process.command.empty() && noun == "process") {
    const std::string& program = process.command.front();
    link.role += fmt::format(" ({})", program.substr(program.rfind('/') + 1));
  }
  return link;
}

// An idle worker waits for its next task, in the library's code alone.
bool is_at_work(const Link& worker) {
  const Stack own = worker.own_stack();
  const bool fetching = is_at(own, LibraryCode::loader_fetches);
  return fetching || std::ranges::any_of(own, is_user_frame) ||
         worker.process->state == RunState::stopped;
}

std::optional<Link> working_child(const Member& member, const Link& parent, std::string_view noun) {
  for (const Process* child : member.descendants) {
    if (child->parent_pid != parent.process->pid || child->state == RunState::gone) continue;
    Link link = link_to(*child, noun);
    if (link.thread != nullptr && is_at_work(link)) return link;
  }
  return std::nullopt;
}

bool waits_for_workers(const Stack& own) {
  const Stack innermost = below_users_line(own);
  return is_at(innermost, LibraryCode::loader_waits) ||
         is_at(innermost, LibraryCode::multiprocessing) || is_at(innermost, LibraryCode::futures);
}

std::optional<Link> next_link(const Member& member, const Link& link) {
  if (link.thread == nullptr) return std::nullopt;
  const Stack own = link.own_stack();
  if (is_at(below_users_line(own), LibraryCode::loader_waits)) {
    return working_child(member, link, "DataLoader worker");
  }
  if (!is_asleep(*link.thread) || worker_loop_of(*link.thread) == WorkerLoop::ray)
    return std::nullopt;
  // The store's server is at the other end of the socket, but it is not what sets the key.
  if (link.thread->wait && link.thread->wait->kind == WaitKind::store_key) return std::nullopt;
  if (waits_for_workers(own)) {
    if (auto child = working_child(member, link, "process")) return child;
  }
  if (!link.thread->system_call) return std::nullopt;
  for (const int pid : link.thread->system_call->holders) {
    const Process* holder = find_process(*member.snapshot, pid);
    if (holder != nullptr && !rank_of(*holder)) return link_to(*holder, "process");
  }
  return std::nullopt;
}

bool is_write(const SystemCall& call) {
  return call.name.starts_with("write") || call.name.starts_with("send");
}

std::string describe_system_call(const SystemCall& call, const std::string& holder) {
  const std::string& target = call.target;

  switch (call.resource) {
    case Resource::timer:
      return "sleeping";
    case Resource::private_lock:
    case Resource::shared_lock:
      return "waiting for a lock, a queue or an event";
    case Resource::file:
      return fmt::format("{} {}", call.name.starts_with("open") ? "opening" : "reading or writing",
                         target);
    case Resource::file_lock:
      return fmt::format("waiting for the lock on {}{}", target,
                         holder.empty() ? "" : ", held by " + holder);
    case Resource::pipe:
      if (target == "stdin") return "waiting for input on stdin";
      return fmt::format("{}{}{}", is_write(call) ? "writing to a full pipe" : "waiting on a pipe",
                         target.starts_with('/') ? ", " + target : "",
                         holder.empty() ? "" : ", whose other end is " + holder);
    case Resource::terminal:
      return "waiting for input on the terminal";
    case Resource::socket:
      return fmt::format("{} socket{}{}", is_write(call) ? "writing to a full" : "waiting on a",
                         target.empty() ? "" : " to " + target,
                         holder.empty() ? "" : ", whose other end is " + holder);
    case Resource::child:
      return fmt::format("waiting for {} to end", holder.empty() ? "a child process" : holder);
    case Resource::other:
      break;
  }
  return fmt::format("in the system call {}{}", call.name, target.empty() ? "" : " on " + target);
}

}  // namespace

Stack Link::own_stack() const {
  if (thread == nullptr || worker_loop_of(*thread) == WorkerLoop::ray) return {};
  const Stack& all = thread->python.empty() ? thread->native : thread->python;
  return role.empty() ? all : split_at_fork(all).own;
}

std::vector<Link> follow_wait_chain(const Member& member) {
  constexpr std::size_t max_links = 8;
  std::vector<Link> chain{{member.process, leading_thread(member)}};
  while (chain.size() < max_links) {
    const auto next = next_link(member, chain.back());
    if (!next || std::ranges::find(chain, next->process, &Link::process) != chain.end()) break;
    chain.push_back(*next);
  }
  return chain;
}

std::string describe_wait_chain(const Snapshot& snapshot, const Link& link) {
  if (link.process->state == RunState::stopped || link.process->state == RunState::traced)
    return "stopped";
  if (link.thread == nullptr) return "doing something that could not be read";
  const Thread& thread = *link.thread;
  if (is_at_debugger(thread)) return "at a debugger's prompt";
  if (thread.wait && thread.wait->kind == WaitKind::store_key) {
    return fmt::format("waiting for the key \"{}\" in the store", thread.wait->detail);
  }
  if (thread.wait && thread.wait->kind == WaitKind::device) {
    return fmt::format("waiting for its GPU in {}", thread.wait->detail);
  }
  const auto synchronises = [](const Frame& frame) {
    return frame.native && must_wait_for_gpu(frame.function);
  };
  if (const auto frame = std::find_if(thread.native.rbegin(), thread.native.rend(), synchronises);
      frame != thread.native.rend())
    return fmt::format("waiting for its GPU in {}", frame->function);
  if (is_at(thread.python, LibraryCode::destroys_group)) return "destroying a process group";
  if (!is_asleep(thread)) return "computing";
  if (worker_loop_of(thread) == WorkerLoop::ray) return "idle in Ray's worker loop";
  if (const auto zmq = zmq_operation(thread)) return fmt::format("waiting in a zmq {}", *zmq);
  if (!thread.system_call && thread.state == RunState::running) return "waiting for a CPU";
  if (!thread.system_call)
    return thread.state == RunState::disk_sleep ? "waiting for a disk" : "asleep";
  return describe_system_call(*thread.system_call, name_holder(snapshot, *thread.system_call));
}

std::string describe_wait_for(const Link& link, const Link& next) {
  const auto& call = link.thread->system_call;
  const bool is_direct = call && std::ranges::count(call->holders, next.process->pid) > 0 &&
                         call->resource != Resource::child && !waits_for_workers(link.own_stack());
  return is_direct ? describe_system_call(*call, next.role) : "waiting for " + next.role;
}

}  // namespace ddpdiag
