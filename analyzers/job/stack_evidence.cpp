#include "analyzers/job/stack_evidence.h"

#include <algorithm>

#include "analyzers/job/wait_certainty.h"
#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

int number_of(const Frame* frame, const std::string& name, int otherwise) {
  return small_number(local_of(frame, name)).value_or(otherwise);
}

// "[0, 1, 2]".
std::vector<Rank> ranks_of(std::string_view list) {
  std::vector<Rank> ranks;
  while (!list.empty()) {
    const auto length = std::min(list.find_first_not_of("0123456789"), list.size());
    if (const auto rank = small_number(list.substr(0, length))) ranks.push_back(*rank);
    list.remove_prefix(std::min(length + 1, list.size()));
  }
  return ranks;
}

class StackReader {
 public:
  explicit StackReader(Member& member)
      : member_{member}, has_shim_{member.process->trace.source == TraceSource::shim} {}

  void read(const Thread& thread) {
    if (thread.wait && thread.wait->kind != WaitKind::backward) {
      member_.blocked.push_back(judge_recorded_wait(member_, thread, *thread.wait));
      return;
    }
    if (member_.is_gone()) return;
    if (!has_shim_) read_closing(thread);
    if (!has_shim_ && (read_store(thread) || read_creation(thread) ||
                       read_unrecorded_call(thread) || read_wait_for_key(thread)))
      return;
    read_wait_for_pending_calls(thread);
  }

 private:
  Trace& writable_trace() {
    if (!copy_) member_.completed_trace = copy_ = std::make_shared<Trace>(member_.process->trace);
    return *copy_;
  }

  SiteId add_site(const Stack& stack) {
    writable_trace().sites.push_back(stack);
    return static_cast<SiteId>(copy_->sites.size() - 1);
  }

  bool read_store(const Thread& thread) {
    const Frame* frame = frame_at(thread.python, LibraryCode::creates_store);
    if (frame == nullptr && !connects_to_store(thread)) return false;
    const SiteId site = add_site(thread.python);
    const bool has_world = member_.world() != nullptr && member_.world()->is_world;
    if (frame == nullptr || (has_world && !is_at(thread.python, LibraryCode::inits_world))) {
      const std::string port = local_of(frame, "port");
      member_.blocked.push_back(
          {&thread,
           {.kind = WaitKind::store_connect,
            .detail = port.empty() ? "" : local_of(frame, "hostname") + ':' + port,
            .site = site}});
      return true;
    }
    copy_->store = Store{.host = local_of(frame, "hostname"),
                         .port = number_of(frame, "port", 0),
                         .is_server = local_of(frame, "start_daemon") == "True",
                         .rank = number_of(frame, "rank", -1),
                         .world_size = number_of(frame, "world_size", 0),
                         .site = site};
    member_.blocked.push_back({&thread, {.kind = WaitKind::store_connect, .site = site}});
    return true;
  }

  // The job's own `store.get()` or `store.wait()`. The key is not seen.
  bool read_wait_for_key(const Thread& thread) {
    if (thread.python.empty() || is_in_communication(thread.python)) return false;
    if (!awaits_store_key(thread)) return false;
    member_.blocked.push_back({&thread, {.kind = WaitKind::store_key}});
    return true;
  }

  bool read_creation(const Thread& thread) {
    const Frame* frame = frame_at(thread.python, LibraryCode::creates_group);
    if (frame == nullptr || !is_in_communication(thread.python)) return false;
    const SiteId site = add_site(thread.python);
    Communicator made{.name = local_of(frame, "group_name"),
                      .backend = local_of(frame, "backend"),
                      .is_world = is_at(thread.python, LibraryCode::inits_world),
                      .size = number_of(frame, "group_size", 0),
                      .group_rank = number_of(frame, "group_rank", -1),
                      .members = ranks_of(local_of(frame, "global_ranks_in_group")),
                      .state = CommunicatorState::creating,
                      .site = site};
    if (const Communicator* world = member_.world()) made.backend = world->backend;
    if (std::ssize(made.members) != made.size) made.members.clear();
    const int index = static_cast<int>(copy_->communicators.size());
    copy_->communicators.push_back(std::move(made));
    member_.blocked.push_back(
        {&thread, {.kind = WaitKind::create, .communicator = index, .site = site}});
    return true;
  }

  // Destroying the default group destroys all. Only a recorder tells which calls came before that.
  void read_closing(const Thread& thread) {
    const std::string name =
        local_of(frame_at(thread.python, LibraryCode::destroys_group), "group_name");
    const int index = name.empty() ? -1 : communicator_named(name);
    if (index < 0 || !member_.has_history()) return;
    auto& all = writable_trace().communicators;
    for (Communicator& one : all) {
      if (all[index].is_world || &one == &all[index]) one.state = CommunicatorState::closed;
    }
  }

  // Without a recorder the stack is the only trace. With one, Gloo's transfers are still missing.
  bool read_unrecorded_call(const Thread& thread) {
    const OpKind awaited = awaited_transfer(thread);
    if (awaited == OpKind::unknown && !is_in_communication(thread.python)) return false;
    OpKind kind = operation_on_stack(thread.python);
    if (kind == OpKind::unknown) kind = awaited;
    const Phase phase = phase_of(thread.python);
    if (phase == Phase::backward && kind == OpKind::unknown) kind = OpKind::all_reduce;
    if (phase != Phase::user && kind == OpKind::unknown) kind = OpKind::broadcast;
    const bool transfer = is_transfer(kind);
    const Frame* frame = frame_at(thread.python, LibraryCode::c10d);
    const int index = communicator_named(local_of(frame, "group_name"));
    if (kind == OpKind::unknown || index < 0) return false;
    const bool is_nccl = member_.trace().communicators[index].backend == "nccl";
    if (member_.has_history() ? !transfer || is_nccl : !is_nccl && !is_asleep(thread)) return false;

    const SiteId site = add_site(thread.python);
    Communicator& communicator = copy_->communicators[index];
    Call call{.order = UINT64_MAX - member_.blocked.size(), .op = {kind}, .site = site};
    auto& starts = copy_->starts;
    starts.insert(std::ranges::upper_bound(starts, call.order, {}, &CallStart::order),
                  {.order = call.order, .thread = thread.tid});
    if (transfer) {
      const bool sends = kind == OpKind::send;
      call.op.peer =
          number_of(frame, sends ? "group_dst" : "group_src",
                    communicator.is_world ? number_of(frame, sends ? "dst" : "src", -1) : -1);
      call.tag = number_of(frame, "tag", 0);
      communicator.transfers.push_back(call);
    } else {
      call.seq = ++communicator.collective_count;
      communicator.collectives.push_back(call);
    }
    member_.blocked.push_back({&thread, {.calls = {call.order}, .site = site}});
    return true;
  }

  [[nodiscard]] int communicator_named(const std::string& name) const {
    const auto& all = member_.trace().communicators;
    for (auto index = std::ssize(all); index-- > 0;) {
      if (name.empty() ? all[index].is_world : all[index].name == name)
        return static_cast<int>(index);
    }
    return -1;
  }

  // A wait that no hook shows: a future, a poll of an event, or any wait of a job without the shim.
  void read_wait_for_pending_calls(const Thread& thread) {
    const bool in_cuda =
        (!thread.python.empty() || thread.tid == member_.process->pid) && is_in_cuda(thread);
    if (!in_cuda && !awaits_work(thread) && !is_in_communication(thread.python)) return;
    Wait wait{.kind = in_cuda ? WaitKind::device : WaitKind::calls};
    for (const Communicator& communicator : member_.trace().communicators) {
      // A thread that waits for a GPU may spin.
      const bool on_gpu = communicator.backend == "nccl";
      if (in_cuda ? !on_gpu : !on_gpu && !is_asleep(thread)) continue;
      for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
        for (const Call& call : *calls) {
          if (call.state == CallState::pending && may_await(thread, call, on_gpu))
            wait.calls.push_back(call.order);
        }
      }
    }
    if (wait.calls.empty()) return;
    member_.blocked.push_back(judge_inferred_wait(*member_.process, thread, std::move(wait)));
  }

  [[nodiscard]] bool may_await(const Thread& thread, const Call& call, bool on_gpu) const {
    const auto& threads = member_.process->threads;
    const int maker = member_.trace().start_of(call).thread;
    const bool maker_known = std::ranges::find(threads, maker, &Thread::tid) != threads.end();
    return on_gpu || !maker_known || maker == thread.tid;
  }

  Member& member_;
  bool has_shim_;
  std::shared_ptr<Trace> copy_;
};

}  // namespace

void add_stack_evidence(Member& member) {
  StackReader reader{member};
  for (const Thread& thread : member.process->threads) reader.read(thread);
}

}  // namespace ddpdiag
