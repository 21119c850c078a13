// The stored fields of stacks, source files and recorded calls.
#pragma once

#include "analyzers/model/model_place.h"
#include "analyzers/model/sources.h"
#include "analyzers/model/trace.h"
#include "tool/bundle/fields/field.h"

namespace ddpdiag::stored {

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

void fields(Is<Frame> auto& value, auto&& visit) {
  FIELD(file);
  FIELD(line);
  FIELD(function);
  FIELD(native);
  FIELD(locals);
}

void fields(Is<ModelPlace> auto& value, auto&& visit) {
  FIELD(module);
  FIELD(module_class);
  FIELD(stage);
  FIELD(microbatch);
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

void fields(Is<MissedSteps> auto& value, auto&& visit) {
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

void fields(Is<ConditionValues> auto& value, auto&& visit) {
  FIELD(place);
  FIELD(values);
}

static_assert(static_cast<int>(OpKind::recv) == 12 && static_cast<int>(CallState::failed) == 2);

void columns(const Call& /*tag*/, auto&& visit) {
  COLUMN("seq", seq);
  COLUMN("order", order);
  COLUMN("kind", op.kind);
  COLUMN("type", op.type);
  COLUMN("reduction", op.reduction);
  COLUMN("count", op.count);
  COLUMN("peer", op.peer);
  COLUMN("shape", op.shape);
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

}  // namespace ddpdiag::stored
