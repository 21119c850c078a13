// NCCL's profiler plugin: it passes the shim the calls that reach NCCL through dlsym or ctypes.
//
// It asks for no event until such a communicator exists, and never for those of the proxy or the
// kernels, for which NCCL starts a thread that polls. It always reports success.
#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "inject/plugin/profiler_abi.h"
#include "inject/shared/plugin_interface.h"

namespace ddpdiag::plugin {
namespace {

using ring::Kind;

const Events& shim = ddpdiag_plugin_events;

// In the order of NCCL's own numbers. It has no name for ncclUint8.
constexpr std::array<std::pair<std::string_view, Kind>, 11> functions{
    {{"Broadcast", Kind::broadcast},
     {"Reduce", Kind::reduce},
     {"AllGather", Kind::all_gather},
     {"ReduceScatter", Kind::reduce_scatter},
     {"AllReduce", Kind::all_reduce},
     {"SendRecv", Kind::unknown},
     {"Send", Kind::send},
     {"Recv", Kind::recv},
     {"AlltoAll", Kind::all_to_all},
     {"Scatter", Kind::scatter},
     {"Gather", Kind::gather}}};
constexpr std::array<std::string_view, 12> types{
    "ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
    "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
    "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

int number_of_function(const char* name) {
  return static_cast<int>(std::ranges::find(functions, name, [](auto& row) { return row.first; }) -
                          functions.begin());
}

int number_of_type(const char* name) {
  return static_cast<int>(std::ranges::find(types, name) - types.begin());
}

// The names are constants of NCCL's, so each is compared as text only once.
template <int (*LookUp)(const char*), std::size_t Count>
int number_of(const char* name) {
  static constinit std::atomic<const char*> seen[Count + 1]{};
  if (name == nullptr) return -1;
  for (std::size_t number = 0; number < std::size(seen); ++number) {
    if (seen[number].load(std::memory_order_relaxed) == name) return static_cast<int>(number);
  }
  const int number = LookUp(name);
  seen[number].store(name, std::memory_order_relaxed);
  return number;
}

Request request_of(int function, std::size_t count, int type, int peer) {
  const auto row = static_cast<std::size_t>(function);
  const Kind kind = row < functions.size() ? functions[row].second : Kind::unknown;
  const bool has_peer = kind == Kind::broadcast || kind == Kind::reduce || kind == Kind::gather ||
                        kind == Kind::scatter || ring::is_transfer(kind);
  return {kind, count, type, has_peer ? peer : -1};
}

Request request_of(const char* function, std::size_t count, const char* type, int peer) {
  return request_of(number_of<number_of_function, functions.size()>(function), count,
                    number_of<number_of_type, types.size()>(type), peer);
}

// The mask is one for the whole process.
int open(void** context, int* mask, const Place& place, int events) {
  *context = shim.open(place);
  if (*context != nullptr) std::atomic_ref{*mask}.fetch_or(events);
  return 0;
}

int close(void* context) {
  if (context != nullptr) shim.close(context);
  return 0;
}

constexpr int launches = group_launch | collective_launch | transfer_launch;

// Up to 2.27 NCCL tells of a call only if the launch that holds it was given a handle.
void* const launch_handle = reinterpret_cast<void*>(UINTPTR_MAX - 1);

int open_early(void** context, int* mask) {
  return open(context, mask, {.hides_graphs = true}, launches);
}

int open_v4(void** context, int* mask, const char*, std::uint64_t hash, int, int size, int rank,
            void*) {
  return open(context, mask, {hash, size, rank, true}, launches);
}

int open_v5(void** context, std::uint64_t hash, int* mask, const char*, int, int size, int rank,
            void*) {
  return open(context, mask, {hash, size, rank},
              group_request | collective_request | transfer_request | transfer_launch);
}

template <typename Event>
int start_launch(void* context, void** handle, const Event* event) {
  *handle = nullptr;
  if (context == nullptr) return 0;
  if (event->type == group_launch) *handle = launch_handle;
  Place place;
  if constexpr (requires { event->hash; }) place = {.hash = event->hash, .rank = event->rank};
  if (event->type == collective_launch) {
    const auto& call = event->collective;
    shim.launched(context, place, request_of(call.function, call.count, call.type, call.root));
  } else if (event->type == transfer_launch) {
    const auto& call = event->transfer;
    shim.launched(context, place, request_of(call.function, call.count, call.type, call.peer));
  }
  return 0;
}

// A transfer's handle is the number of its call, and comes back as its launch's parent.
void* const group_handle = reinterpret_cast<void*>(UINTPTR_MAX);

std::uint64_t tell(void* context, const auto& call, int peer) {
  Request request = request_of(call.function, call.count, call.type, peer);
  request.stream = call.stream;
  request.captured = call.captured;
  return shim.requested(context, request);
}

int start_v5(void* context, void** handle, const EventV5* event) {
  // A group may begin with a call that the hooks record, and go on with one of ours.
  *handle = event->type == group_request ? group_handle : nullptr;
  if (context == nullptr) return 0;
  if (event->type == collective_request) {
    tell(context, event->collective, event->collective.root);
  } else if (event->type == transfer_request) {
    *handle = reinterpret_cast<void*>(tell(context, event->transfer, -1));
  } else if (event->type == transfer_launch) {
    shim.peer_known(reinterpret_cast<std::uintptr_t>(event->parent), event->launched_transfer.peer);
  }
  return 0;
}

int stop(void* handle) {
  if (handle == group_handle) shim.group_ended();
  return 0;
}

int record_state(void* handle, int state, void*) {
  if (handle == group_handle && state == state_group_end_begins) shim.group_ending();
  return 0;
}

template <typename Init, typename Event>
constexpr Profiler<Init, Event> profiler(Init* init, int (*start)(void*, void**, const Event*)) {
  return {"ddpdiag", init, start, stop, record_state, close};
}

}  // namespace

#define EXPORT extern "C" [[gnu::visibility("default")]] constinit const auto

// NOLINTBEGIN(readability-identifier-naming)
EXPORT ncclProfiler_v1 = profiler(open_early, start_launch<EarlyEvent<std::uint8_t>>);
EXPORT ncclProfiler_v2 = profiler(open_early, start_launch<EarlyEvent<const char*>>);
EXPORT ncclProfiler_v3 = profiler(open_early, start_launch<EarlyEvent<const char*>>);
EXPORT ncclProfiler_v4 = profiler(open_v4, start_launch<EventV4>);
EXPORT ncclProfiler_v5 = profiler(open_v5, start_v5);
// NOLINTEND(readability-identifier-naming)

}  // namespace ddpdiag::plugin
