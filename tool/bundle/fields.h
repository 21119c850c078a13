// The stored fields of the model, listed once for the writer and the reader. The names are the
// format: add to them freely, and rename none.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "analyzers/model/snapshot.h"
#include "tool/bundle/fields/machine.h"
#include "tool/bundle/fields/pace.h"
#include "tool/bundle/fields/statements.h"
#include "tool/bundle/fields/traces.h"

namespace ddpdiag::stored {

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
  FIELD(model_place);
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

void fields(Is<CoreSignal> auto& value, auto&& visit) {
  FIELD(signal);
  FIELD(thread);
  FIELD(sender_pid);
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
  FIELD(gpu);
  FIELD(state);
  FIELD(result);
  FIELD(counts);
  FIELD(launches);
  FIELD(has_graphs);
  FIELD(unlaunched);
  FIELD(links);
  FIELD(kernels);
  FIELD(still);
}

void fields(Is<NcclState> auto& value, auto&& visit) {
  FIELD(ends);
  FIELD(obstacle);
  FIELD(inside);
  FIELD(unrecorded_idle);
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
  FIELD(nccl_version);
  FIELD(state);
  FIELD(tracer_pid);
  FIELD(ending);
  FIELD(sent_signal);
  FIELD(core);
  FIELD(printed);
  FIELD(threads);
  FIELD(thread_count);
  FIELD(handled_signals);
  FIELD(hides_handlers);
  FIELD(python_stacks_read);
  FIELD(last_sleep);
  FIELD(group_creations);
  FIELD(sockets);
  FIELD(gpu_files);
  FIELD(gpu);
  FIELD(oom_kills);
  FIELD(values);
  FIELD(trace);
  FIELD(profile);
  FIELD(nccl);
  FIELD(idle);
  FIELD(gaps);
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
  visit("source_digests", value.sources.digests);
  FIELD(kernel_log);
  FIELD(readings);
  FIELD(addresses);
  FIELD(statements);
  FIELD(gaps);
}

#undef FIELD
#undef COLUMN

struct Ignore {
  void operator()(const char* /*name*/, const auto& /*field*/) const {}
};

template <typename T>
concept Object = requires(T& value, Ignore visit) {
  fields(value, visit);
};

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
