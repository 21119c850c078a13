// The stored fields of the model, listed once for the writer and the reader. The names are the
// format: add to them freely, and rename none.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "analyzers/model/snapshot.h"

namespace ddpdiag::stored {

// `Type`, const or not.
template <typename T, typename Type>
concept Is = std::is_same_v<std::remove_const_t<T>, Type>;

template <typename T>
concept Optional = requires(T value) {
  value.emplace();
  value.has_value();
};

// An enum's names, in the order of its values.
constexpr auto names(OpKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "all_reduce", "broadcast", "reduce", "all_gather", "gather", "scatter",
       "reduce_scatter", "all_to_all", "barrier", "monitored_barrier", "send", "recv"});
}
constexpr auto names(CommunicatorState /*tag*/) {
  return std::to_array<std::string_view>({"creating", "ready", "closed", "failed"});
}
constexpr auto names(TraceSource /*tag*/) {
  return std::to_array<std::string_view>({"none", "shim", "flight_recorder", "log"});
}
constexpr auto names(WaitKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"calls", "device", "backward", "store_connect", "store_key", "create", "close"});
}
constexpr auto names(Resource /*tag*/) {
  return std::to_array<std::string_view>({"other", "timer", "private_lock", "shared_lock", "file",
                                          "file_lock", "pipe", "terminal", "socket", "child"});
}
constexpr auto names(RunState /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "running", "sleeping", "disk_sleep", "stopped", "traced", "frozen", "gone"});
}
constexpr auto names(StatementKind /*tag*/) {
  return std::to_array<std::string_view>({"message", "exception", "timeout", "stack"});
}

#define FIELD(name) visit(#name, value.name)

void fields(Is<Frame> auto& value, auto&& visit) {
  FIELD(file);
  FIELD(line);
  FIELD(function);
  FIELD(native);
  FIELD(locals);
}

void fields(Is<SiteCount> auto& value, auto&& visit) {
  FIELD(site);
  FIELD(kind);
  FIELD(count);
  FIELD(first_seq);
  FIELD(last_seq);
}

void fields(Is<Channel> auto& value, auto&& visit) {
  FIELD(kind);
  FIELD(peer);
  FIELD(tag);
  FIELD(count);
}

void fields(Is<Checkpoint> auto& value, auto&& visit) {
  FIELD(seq);
  FIELD(hash);
}

void fields(Is<Venue> auto& value, auto&& visit) {
  FIELD(host);
  FIELD(port);
  FIELD(prefix);
}

void fields(Is<Communicator> auto& value, auto&& visit) {
  FIELD(name);
  FIELD(backend);
  FIELD(ordinal);
  FIELD(is_world);
  FIELD(size);
  FIELD(group_rank);
  FIELD(members);
  FIELD(state);
  FIELD(site);
  FIELD(created_at);
  FIELD(description);
  FIELD(venue);
  FIELD(timeout);
  FIELD(collective_count);
  FIELD(last_finished);
  FIELD(collectives);
  FIELD(transfers);
  FIELD(site_counts);
  FIELD(channels);
  FIELD(checkpoints);
}

void fields(Is<Lapse> auto& value, auto&& visit) {
  FIELD(count);
  FIELD(first_step);
  FIELD(site);
}

void fields(Is<Model> auto& value, auto&& visit) {
  FIELD(communicator);
  FIELD(ordinal);
  FIELD(site);
  FIELD(steps);
  FIELD(skipped_backward);
  FIELD(unreduced);
  FIELD(bucket_count);
  FIELD(first_unreduced_bucket);
  FIELD(unused_parameters);
}

void fields(Is<Store> auto& value, auto&& visit) {
  FIELD(host);
  FIELD(port);
  FIELD(is_server);
  FIELD(connected);
  FIELD(rank);
  FIELD(world_size);
  FIELD(site);
  FIELD(time);
}

void fields(Is<Fork> auto& value, auto&& visit) {
  FIELD(child_pid);
  FIELD(site);
  FIELD(live);
}

void fields(Is<Incident> auto& value, auto&& visit) {
  FIELD(function);
  FIELD(code);
  FIELD(message);
  FIELD(site);
  FIELD(time);
}

void fields(Is<Split> auto& value, auto&& visit) {
  FIELD(order);
  FIELD(sent);
  FIELD(expected);
}

void fields(Is<Profile> auto& value, auto&& visit) {
  FIELD(stacks);
  FIELD(samples);
}

void fields(Is<Trace> auto& value, auto&& visit) {
  FIELD(source);
  FIELD(sites);
  FIELD(communicators);
  FIELD(lacks_groups);
  FIELD(lacks_nccl_calls);
  FIELD(network);
  FIELD(starts);
  FIELD(models);
  FIELD(silent_backward);
  FIELD(store);
  FIELD(forks);
  FIELD(inherited_use);
  FIELD(device_error);
  FIELD(cuda_device);
  FIELD(nccl_calls);
  FIELD(splits);
  FIELD(marks);
  FIELD(site_waits);
  FIELD(has_gpu_times);
}

void fields(Is<Wait> auto& value, auto&& visit) {
  FIELD(kind);
  FIELD(calls);
  FIELD(communicator);
  FIELD(detail);
  FIELD(timed);
  FIELD(site);
  FIELD(since);
  FIELD(entering);
  FIELD(timeout);
}

void fields(Is<Activity> auto& value, auto&& visit) {
  FIELD(watched);
  FIELD(idle);
  FIELD(lines);
  FIELD(since_saving);
}

void fields(Is<FileWrite> auto& value, auto&& visit) {
  FIELD(pid);
  FIELD(file);
  FIELD(is_growing);
}

void fields(Is<Pause> auto& value, auto&& visit) {
  FIELD(from);
  FIELD(to);
}

void fields(Is<SystemCall> auto& value, auto&& visit) {
  FIELD(name);
  FIELD(resource);
  FIELD(target);
  FIELD(holders);
  FIELD(timed);
}

void fields(Is<PythonException> auto& value, auto&& visit) {
  FIELD(type);
  FIELD(message);
  FIELD(raised_at);
}

void fields(Is<PrintedException> auto& value, auto&& visit) {
  FIELD(exception);
  FIELD(is_chained);
  FIELD(ended_thread);
}

void fields(Is<Printed> auto& value, auto&& visit) {
  FIELD(exceptions);
  FIELD(last_words);
  FIELD(blamed_rank);
  FIELD(mesh_failed);
}

void fields(Is<Thread> auto& value, auto&& visit) {
  FIELD(tid);
  FIELD(name);
  FIELD(state);
  FIELD(cpu_share);
  FIELD(python);
  FIELD(native);
  FIELD(holds_gil);
  FIELD(exception);
  FIELD(system_call);
  FIELD(wait);
  FIELD(communicates);
  FIELD(python_name);
  FIELD(entry);
  FIELD(joins);
  FIELD(activity);
}

void fields(Is<Socket> auto& value, auto&& visit) {
  FIELD(local_address);
  FIELD(local_port);
  FIELD(peer_address);
  FIELD(peer_port);
  FIELD(listening);
  FIELD(connecting);
  FIELD(unsent_bytes);
  FIELD(unread_bytes);
}

void fields(Is<Ending> auto& value, auto&& visit) {
  FIELD(exit_code);
  FIELD(signal);
  FIELD(time);
}

void fields(Is<SentSignal> auto& value, auto&& visit) {
  FIELD(signal);
  FIELD(sender_pid);
  FIELD(time);
}

void fields(Is<LastSleep> auto& value, auto&& visit) {
  FIELD(stack);
  FIELD(seen_at);
}

void fields(Is<NcclLink> auto& value, auto&& visit) {
  FIELD(sender);
  FIELD(receiver);
  FIELD(channel);
  FIELD(for_transfers);
  FIELD(sends);
  FIELD(interface);
  FIELD(steps);
  FIELD(has_work);
  FIELD(kind);
  FIELD(seq);
  FIELD(gpu_has_begun);
  FIELD(awaits_network);
  FIELD(awaits_gpu);
}

void fields(Is<NcclTask> auto& value, auto&& visit) {
  FIELD(kind);
  FIELD(peer);
}

void fields(Is<NcclEnd> auto& value, auto&& visit) {
  FIELD(name);
  FIELD(group_rank);
  FIELD(size);
  FIELD(device);
  FIELD(state);
  FIELD(result);
  FIELD(counts);
  FIELD(launches);
  FIELD(has_graphs);
  FIELD(unlaunched);
  FIELD(links);
  FIELD(still);
}

void fields(Is<NcclState> auto& value, auto&& visit) {
  FIELD(ends);
  FIELD(obstacle);
  FIELD(inside);
  FIELD(unrecorded_idle);
}

void fields(Is<ConditionValues> auto& value, auto&& visit) {
  FIELD(place);
  FIELD(values);
}

void fields(Is<ImportedPlace> auto& value, auto&& visit) {
  FIELD(job);
  FIELD(rank);
  FIELD(world_size);
}

void fields(Is<Process> auto& value, auto&& visit) {
  FIELD(pid);
  FIELD(parent_pid);
  FIELD(orphan);
  FIELD(forked);
  FIELD(started_at);
  FIELD(command);
  FIELD(directory);
  FIELD(environment);
  FIELD(imported);
  FIELD(python_version);
  FIELD(torch_version);
  FIELD(state);
  FIELD(tracer_pid);
  FIELD(ending);
  FIELD(sent_signal);
  FIELD(printed);
  FIELD(threads);
  FIELD(thread_count);
  FIELD(handled_signals);
  FIELD(python_stacks_read);
  FIELD(last_sleep);
  FIELD(group_creations);
  FIELD(sockets);
  FIELD(gpu_files);
  FIELD(oom_kills);
  FIELD(values);
  FIELD(trace);
  FIELD(profile);
  FIELD(nccl);
  FIELD(idle);
  FIELD(gaps);
}

void fields(Is<Statement> auto& value, auto&& visit) {
  FIELD(kind);
  FIELD(text);
  FIELD(rank);
  FIELD(host);
  FIELD(pid);
  FIELD(stack);
  FIELD(group_rank);
  FIELD(survived);
  FIELD(inferred);
}

void fields(Is<Snapshot> auto& value, auto&& visit) {
  FIELD(host);
  FIELD(out_of_reach);
  FIELD(taken_at);
  FIELD(unix_time);
  FIELD(stall_after);
  FIELD(allow_idle);
  FIELD(pauses);
  FIELD(interrupted);
  FIELD(command);
  FIELD(ended_hang);
  FIELD(damaged);
  FIELD(processes);
  FIELD(writes);
  visit("sources", value.sources.lines);
  visit("outlines", value.sources.outlines);
  FIELD(kernel_log);
  FIELD(addresses);
  FIELD(statements);
  FIELD(gaps);
}

#undef FIELD

struct Ignore {
  void operator()(const char* /*name*/, const auto& /*field*/) const {}
};

template <typename T>
concept Object = requires(T& value, Ignore visit) {
  fields(value, visit);
};

// Long lists are stored by column. `visit` gets a column's name and a function from an
// item to its field. Enums are stored as numbers here, which must then keep their meaning.
static_assert(static_cast<int>(OpKind::recv) == 12 && static_cast<int>(CallState::failed) == 2);

#define COLUMN(name, field) \
  visit(                    \
      name, [](auto& item) -> auto& { return item.field; })

void columns(const Call& /*tag*/, auto&& visit) {
  COLUMN("seq", seq);
  COLUMN("order", order);
  COLUMN("kind", op.kind);
  COLUMN("type", op.type);
  COLUMN("reduction", op.reduction);
  COLUMN("count", op.count);
  COLUMN("peer", op.peer);
  COLUMN("tag", tag);
  COLUMN("site", site);
  COLUMN("model", model);
  COLUMN("step", step);
  COLUMN("state", state);
  COLUMN("timed", timed);
  COLUMN("route", route);
  COLUMN("ragged", ragged);
  COLUMN("ticket", launch.ticket);
  COLUMN("after", launch.after);
  COLUMN("stream", launch.stream);
}

void columns(const CallStart& /*tag*/, auto&& visit) {
  COLUMN("order", order);
  COLUMN("time", time);
  COLUMN("thread", thread);
  COLUMN("duration", duration);
  COLUMN("waited", waited);
}

void columns(const PaceMark& /*tag*/, auto&& visit) {
  COLUMN("time", time);
  COLUMN("waited", waited);
  COLUMN("on_gpu", on_gpu);
  COLUMN("gpu_waits", gpu_waits);
  COLUMN("calls", calls);
  COLUMN("steps", steps);
}

void columns(const SiteWait& /*tag*/, auto&& visit) {
  COLUMN("site", site);
  COLUMN("count", count);
  COLUMN("waited", waited);
}

void columns(const StackSample& /*tag*/, auto&& visit) {
  COLUMN("time", time);
  COLUMN("stack", stack);
  COLUMN("state", state);
  COLUMN("starved", starved);
}

static_assert(static_cast<int>(BlockKind::function) == 6 && static_cast<int>(Jump::exits) == 5);

void columns(const SourceStatement& /*tag*/, auto&& visit) {
  COLUMN("first", first);
  COLUMN("last", last);
  COLUMN("parent", parent);
  COLUMN("head", head);
  COLUMN("block", block);
  COLUMN("has_inline_body", has_inline_body);
  COLUMN("jump", jump);
}

#undef COLUMN

template <typename T>
concept ByColumn = Is<T, Call> || Is<T, CallStart> || Is<T, PaceMark> || Is<T, SiteWait> ||
    Is<T, StackSample> || Is<T, SourceStatement>;

// One `Table<T>` for each kind of list that is stored once in a document, and named by its index.
template <template <typename> typename Table>
struct Tables {
  std::tuple<Table<Frame>, Table<Stack>, Table<Call>, Table<SiteCount>, Table<Channel>,
             Table<Checkpoint>, Table<SourceStatement>>
      all;

  template <typename T>
  Table<T>& of() {
    return std::get<Table<T>>(all);
  }

  // A table may refer to those before it.
  void for_each(auto&& visit) {
    visit("stacks", of<Frame>());
    visit("site_tables", of<Stack>());
    visit("histories", of<Call>());
    visit("site_counts", of<SiteCount>());
    visit("channels", of<Channel>());
    visit("checkpoints", of<Checkpoint>());
    visit("outlines", of<SourceStatement>());
  }
};

}  // namespace ddpdiag::stored
