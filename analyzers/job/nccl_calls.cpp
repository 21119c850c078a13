#include "analyzers/job/nccl_calls.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "analyzers/libraries/cuda.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/service_threads.h"

namespace ddpdiag {
namespace {

// After every recorded call.
constexpr std::uint64_t first_unrecorded_order = std::uint64_t{1} << 62;

struct RankEnd {
  Member* member = nullptr;
  const NcclEnd* end = nullptr;
};

// One communicator, with the ends that this job holds.
struct SeenCommunicator {
  std::vector<RankEnd> ends;
  std::span<const std::uint64_t> common_counts;
  std::optional<Call> under_way;  // A collective that every holder has made, and that is not over.

  [[nodiscard]] std::uint64_t common_count() const {
    return std::accumulate(common_counts.begin(), common_counts.end(), std::uint64_t{0});
  }
};

// Edits a rank's trace, which other ranks of its process may share.
class TraceEditor {
 public:
  explicit TraceEditor(Member& member)
      : member_{member}, trace_{std::make_shared<Trace>(member.trace())} {
    member.completed_trace = trace_;
  }

  Trace& trace() { return *trace_; }

  SiteId site_of(const Thread& thread) {
    trace_->sites.push_back(thread.python.empty() ? thread.native : thread.python);
    return static_cast<SiteId>(trace_->sites.size() - 1);
  }

  void add_call(Communicator& communicator, Call call) {
    constexpr int calls_bits = 16;
    call.order = first_unrecorded_order + (trace_->communicators.size() << calls_bits) +
                 communicator.collectives.size() + communicator.transfers.size();
    communicator.collective_count = std::max(communicator.collective_count, call.seq);
    (is_transfer(call.op.kind) ? communicator.transfers : communicator.collectives).push_back(call);
  }

  // `thread`, if any, waits for the communicator's calls, or for its creation or its end.
  void add(Communicator communicator, const Thread* thread, WaitKind kind) {
    const int index = static_cast<int>(trace_->communicators.size());
    Communicator& added = trace_->communicators.emplace_back(std::move(communicator));
    if (thread == nullptr) return;
    auto blocked = std::ranges::find(member_.blocked, thread, &Blocked::thread);
    if (blocked == member_.blocked.end()) {
      member_.blocked.push_back(
          {thread, {.kind = kind, .communicator = index, .site = site_of(*thread)}});
      blocked = std::prev(member_.blocked.end());
    }
    if (kind == WaitKind::create) added.site = blocked->wait.site;
    for (const auto* calls : {&added.collectives, &added.transfers}) {
      for (const Call& call : *calls) blocked->wait.calls.push_back(call.order);
    }
  }

 private:
  Member& member_;
  std::shared_ptr<Trace> trace_;
};

// That of a running thread cannot always be had.
bool has_native_stacks(const Process& process) {
  const auto is_read = [](const Thread& thread) { return !thread.native.empty(); };
  return std::ranges::any_of(process.threads, is_read) &&
         std::ranges::all_of(process.threads, [&](const Thread& thread) {
           return is_read(thread) || is_asleep(thread) || service_of(thread);
         });
}

const Thread* thread_in_cuda(const Process& process) {
  const auto found = std::ranges::find_if(process.threads, [](const Thread& thread) {
    return is_in_cuda(thread) && !service_of(thread);
  });
  return found == process.threads.end() ? nullptr : &*found;
}

// Where the thread that makes a call was not seen, the main one stands in for it.
const Thread* calling_thread(const Member& member) {
  const Thread* caller = find_nccl_caller(*member.process).thread;
  return caller != nullptr ? caller : member.main_thread();
}

// A group of calls that was begun and never ended holds calls too, which NCCL has not acted on.
bool is_connecting(const RankEnd& one) {
  const Process& process = *one.member->process;
  return !one.end->unlaunched.empty() &&
         (one.end->result == nccl_in_progress || !has_native_stacks(process) ||
          find_nccl_caller(process).thread != nullptr);
}

bool is_closing(const RankEnd& one) {
  return one.end->state == CommunicatorState::closed &&
         find_nccl_caller(*one.member->process).closes();
}

bool is_unsettled(const SeenCommunicator& seen) {
  return seen.under_way || std::ranges::any_of(seen.ends, [&](const RankEnd& one) {
           return one.end->state == CommunicatorState::creating || has_error(*one.end) ||
                  launched_count(*one.end) > seen.common_count() || is_connecting(one) ||
                  is_closing(one) || std::ranges::any_of(one.end->links, &NcclLink::has_work);
         });
}

// Unknown unless all that it made beyond the common calls are of one kind, and it makes no more.
OpKind kind_beyond(std::span<const std::uint64_t> common, const NcclEnd& end) {
  std::vector<OpKind> kinds;
  for (std::size_t index = 0; index < common.size(); ++index) {
    if (count_at(end, index) > common[index]) kinds.push_back(kind_counted_at(index));
  }
  return kinds.size() == 1 && end.still > 0 ? kinds.front() : OpKind::unknown;
}

// NCCL counts no roots, so any broadcast or reduce may be one that finishes alone.
bool needs_peers_beyond(std::span<const std::uint64_t> common, const NcclEnd& end) {
  for (std::size_t index = 0; index < common.size(); ++index) {
    const OpKind kind = kind_counted_at(index);
    if (count_at(end, index) > common[index] && kind != OpKind::broadcast &&
        kind != OpKind::reduce && kind != OpKind::unknown)
      return true;
  }
  return false;
}

std::optional<Call> oldest_on_network(const SeenCommunicator& seen) {
  std::optional<Call> oldest;
  for (const RankEnd& one : seen.ends) {
    for (const NcclLink& link : one.end->links) {
      const bool is_older =
          link.seq > 0 && link.seq <= (oldest ? oldest->seq : seen.common_count());
      if (link.has_work && is_older && !is_transfer(link.kind))
        oldest = Call{.seq = link.seq, .op = {link.kind}};
    }
  }
  return oldest;
}

void add_unfinished_calls(TraceEditor& editor, Communicator& communicator,
                          const SeenCommunicator& seen, const RankEnd& one) {
  const NcclEnd& end = *one.end;
  const std::uint64_t next = seen.common_count() + 1;
  if (seen.under_way) editor.add_call(communicator, *seen.under_way);
  // A rank that only gave data may be done with it, unless it is seen to wait.
  const bool waits = thread_in_cuda(*one.member->process) != nullptr;
  if (launched_count(end) >= next && (waits || needs_peers_beyond(seen.common_counts, end)))
    editor.add_call(communicator, {.seq = next, .op = {kind_beyond(seen.common_counts, end)}});
  std::set<std::pair<OpKind, int>> transfers;
  for (const NcclLink& link : end.links) {
    if (link.has_work && link.for_transfers && (waits || !link.sends) &&
        (link.sends ? link.sender : link.receiver) == end.group_rank)
      transfers.emplace(link.sends ? OpKind::send : OpKind::recv,
                        link.sends ? link.receiver : link.sender);
  }
  for (const auto& [kind, peer] : transfers)
    editor.add_call(communicator, {.op = {.kind = kind, .peer = peer}});
  if (!is_connecting(one)) return;
  const Thread* caller = find_nccl_caller(*one.member->process).thread;
  const SiteId site = caller != nullptr ? editor.site_of(*caller) : 0;
  for (const NcclTask& task : end.unlaunched) {
    editor.add_call(communicator,
                    {.seq = is_transfer(task.kind) ? 0 : communicator.collective_count + 1,
                     .op = {.kind = task.kind, .peer = task.peer},
                     .site = site});
  }
}

void add_seen_end(const SeenCommunicator& seen, const RankEnd& one) {
  const NcclEnd& end = *one.end;
  Member& member = *one.member;
  member.nccl_evidence = NcclEvidence::memory;
  TraceEditor editor{member};
  Communicator communicator{.name = end.name,
                            .backend = "nccl",
                            .size = end.size,
                            .group_rank = end.group_rank,
                            .state = end.state,
                            .collective_count = launched_count(end)};
  if (has_error(end) && !editor.trace().device_error)
    editor.trace().device_error = asynchronous_error(end.result);
  if (end.state == CommunicatorState::creating)
    return editor.add(std::move(communicator), calling_thread(member), WaitKind::create);
  if (end.state == CommunicatorState::closed) {
    // A rank that has closed its end has none left, like one that never made it.
    const bool waits = is_closing(one) && std::ssize(seen.ends) == end.size;
    return editor.add(std::move(communicator), waits ? calling_thread(member) : nullptr,
                      WaitKind::close);
  }
  add_unfinished_calls(editor, communicator, seen, one);
  const bool has_calls = !communicator.collectives.empty() || !communicator.transfers.empty();
  const Thread* thread =
      is_connecting(one) ? calling_thread(member) : thread_in_cuda(*member.process);
  editor.add(std::move(communicator), has_calls ? thread : nullptr, WaitKind::calls);
}

bool records_nccl(const Member& member) {
  return std::ranges::count(member.trace().communicators, "nccl", &Communicator::backend) > 0;
}

// A recorded call says more than NCCL's memory, which may well show the same call.
bool has_unfinished_nccl_call(const Member& member) {
  const auto is_open = [](const Call& call) { return call.state != CallState::finished; };
  return std::ranges::any_of(member.trace().communicators, [&](const Communicator& one) {
    return one.backend == "nccl" &&
           (one.state == CommunicatorState::creating ||
            std::any_of(one.collectives.rbegin(), one.collectives.rend(), is_open) ||
            std::any_of(one.transfers.rbegin(), one.transfers.rend(), is_open));
  });
}

bool is_unseen_creation(const SeenCommunicator& seen) {
  return std::ranges::all_of(seen.ends, [](const RankEnd& one) {
    return one.end->state == CommunicatorState::creating && one.member->blocked.empty();
  });
}

std::vector<SeenCommunicator> unrecorded_communicators(Job& job, const NcclCensus& census) {
  std::map<std::string_view, std::size_t> index;
  std::vector<SeenCommunicator> all;
  for (Member& member : job.members) {
    for (const NcclEnd* end : nccl_ends_of(member)) {
      if (std::ranges::count(member.trace().communicators, end->name, &Communicator::name) > 0)
        continue;
      const auto [entry, is_new] = index.try_emplace(end->name, all.size());
      if (is_new) all.push_back({.common_counts = census.common_counts(end->name)});
      all[entry->second].ends.push_back({&member, end});
    }
  }
  for (SeenCommunicator& seen : all) seen.under_way = oldest_on_network(seen);
  return all;
}

// Between the GPUs of one host nothing shows a call's end. If all wait for their GPUs, the last
// call of their widest communicator is the likeliest to hold them.
void suspect_last_call(std::vector<SeenCommunicator>& all) {
  SeenCommunicator* widest = nullptr;
  const auto waits = [](const RankEnd& one) {
    return !records_nccl(*one.member) && one.member->blocked.empty() &&
           thread_in_cuda(*one.member->process) != nullptr;
  };
  for (SeenCommunicator& seen : all) {
    const bool is_wider =
        seen.ends.front().end->size > (widest != nullptr ? widest->ends.front().end->size : 1);
    if (is_wider && seen.common_count() > 0 && std::ranges::all_of(seen.ends, waits))
      widest = &seen;
  }
  if (widest == nullptr) return;
  Call& last = widest->under_way.emplace(Call{.seq = widest->common_count()});
  for (std::size_t index = 0; index < widest->common_counts.size(); ++index) {
    if (widest->common_counts[index] == last.seq) last.op.kind = kind_counted_at(index);
  }
}

// Nothing shows which communicator a thread is in, so it is taken to be one of all ranks.
void add_calls_on_stacks(Job& job, bool has_world) {
  SharedList<Rank> everyone;
  for (Member& member : job.members) {
    const NcclCaller caller =
        member.process->nccl ? find_nccl_caller(*member.process) : NcclCaller{};
    const bool is_hidden =
        caller.thread != nullptr && (caller.creates() || !member.process->nccl->obstacle.empty());
    if (!is_hidden || caller.closes() || !member.blocked.empty()) continue;
    if (member.nccl_evidence == NcclEvidence::none) member.nccl_evidence = NcclEvidence::stacks;
    for (auto rank = static_cast<Rank>(everyone.size()); has_world && rank < job.world_size; ++rank)
      everyone.push_back(rank);
    TraceEditor editor{member};
    Communicator communicator{.name = "(unknown)",
                              .backend = "nccl",
                              .is_world = !has_world,
                              .size = job.world_size,
                              .group_rank = member.rank,
                              .members = everyone};
    if (caller.creates()) {
      communicator.state = CommunicatorState::creating;
    } else {
      const OpKind kind = caller.kind();
      editor.add_call(communicator, {.seq = is_transfer(kind) ? 0U : 1U,
                                     .op = {kind},
                                     .site = editor.site_of(*caller.thread)});
    }
    editor.add(std::move(communicator), caller.thread,
               caller.creates() ? WaitKind::create : WaitKind::calls);
  }
}

// Every rank that holds the communicator must have its own number in it.
void adopt_nccl_world(Job& job) {
  std::set<std::string_view> names;
  for (const Member& member : job.members) names.insert(member.nccl_world.name);
  for (const Member& member : job.members) {
    for (const Communicator& end : member.trace().communicators) {
      if (end.name != member.nccl_world.name) names.erase(end.name);
    }
  }
  for (Member& member : job.members) {
    if (member.nccl_world.name.empty() || !names.contains(member.nccl_world.name)) continue;
    TraceEditor editor{member};
    for (Communicator& end : editor.trace().communicators)
      end.is_world = end.name == member.nccl_world.name;
  }
}

// A communicator is ready only once all of its ranks have it. So one that has no end of it in its
// ring makes its calls unseen, and may have made any.
void doubt_waits_for_unrecorded_ends(Job& job) {
  std::map<std::string_view, int> recorded;
  for (const Member& member : job.members) {
    for (const Communicator& end : member.process->trace.communicators) ++recorded[end.name];
  }
  for (Member& member : job.members) {
    for (const Communicator& end : member.process->trace.communicators) {
      if (!is_bare_nccl(member.process->trace, end) || end.is_world ||
          end.state == CommunicatorState::creating || recorded[end.name] >= end.size)
        continue;
      const auto is_its = [&](std::uint64_t order) {
        return std::ranges::count(end.collectives, order, &Call::order) > 0 ||
               std::ranges::count(end.transfers, order, &Call::order) > 0;
      };
      for (Blocked& blocked : member.blocked) {
        if (std::erase_if(blocked.must_finish, is_its) > 0 && blocked.must_finish.empty())
          blocked.doubt = Doubt::inferred;
      }
    }
  }
}

}  // namespace

void add_nccl_calls(Job& job, const NcclCensus& census) {
  doubt_waits_for_unrecorded_ends(job);
  const auto has_world = [&] {
    return std::ranges::any_of(job.members,
                               [](const Member& one) { return one.world() != nullptr; });
  };
  const bool had_world = has_world();
  const bool was_read = std::ranges::any_of(
      job.members, [](const Member& one) { return one.process->nccl.has_value(); });
  const bool is_explained = !was_read || std::ranges::any_of(job.members, has_unfinished_nccl_call);
  std::vector<SeenCommunicator> all = unrecorded_communicators(job, census);
  if (!is_explained && std::ranges::none_of(all, is_unsettled)) suspect_last_call(all);
  for (const SeenCommunicator& seen : all) {
    if (is_explained ? !is_unseen_creation(seen) : had_world && !is_unsettled(seen)) continue;
    for (const RankEnd& one : seen.ends) add_seen_end(seen, one);
  }
  if (!had_world) adopt_nccl_world(job);
  if (!is_explained) add_calls_on_stacks(job, has_world());
}

void complete_nccl_group(Group& group, const Job& job, const NcclCensus& census) {
  const std::span<const NcclHolder> holders = census.holders(group.name);
  if (group.backend != "nccl" || holders.empty() || std::ssize(group.members) >= group.size) return;
  for (const NcclHolder& holder : holders) {
    if (group.rank_at(holder.group_rank) < 0) group.outsiders.push_back(holder);
  }
  // One that has the job's size and half of its ranks may as well join two jobs.
  if (!group.outsiders.empty() || group.size != job.world_size ||
      2 * std::ssize(group.ends) <= group.size)
    return;
  const bool keeps_order = std::ranges::all_of(group.ends, [](const GroupEndpoint& end) {
    return end.communicator->group_rank == end.rank();
  });
  std::vector<Rank> everyone(group.size);
  std::iota(everyone.begin(), everyone.end(), 0);
  if (keeps_order) group.by_group_rank = everyone;
  group.members = RankSet{std::move(everyone)};
}

}  // namespace ddpdiag
