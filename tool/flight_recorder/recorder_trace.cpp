#include "tool/flight_recorder/recorder_trace.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <utility>

#include "analyzers/libraries/pytorch.h"

namespace ddpdiag {
namespace {

constexpr std::uint64_t max_skipped_numbers = 16;

// "nccl2", "nccl-legacy" and the like are implementations of one backend.
std::string_view backend_name(std::string_view name) {
  return name.starts_with("nccl") ? "nccl" : name;
}

std::string_view backend_of(const RecorderEntry& entry) {
  const std::string_view name = entry.profiling_name;
  return backend_name(name.substr(0, name.find(':')));
}

std::string_view function_of(const RecorderEntry& entry) {
  return std::string_view{entry.profiling_name}.substr(entry.profiling_name.find(':') + 1);
}

// Versions differ in underscores and suffixes: "all_gather", "_allgather_base".
OpKind kind_of(std::string_view function) {
  static constexpr std::pair<std::string_view, OpKind> prefixes[] = {
      {"allreducebarrier", OpKind::barrier},
      {"allreduce", OpKind::all_reduce},
      {"sparseallreduce", OpKind::all_reduce},
      {"allgather", OpKind::all_gather},
      {"alltoall", OpKind::all_to_all},
      {"reducescatter", OpKind::reduce_scatter},
      // The parts of an all_gather or a reduce_scatter of unequal tensors.
      {"broadcastoop", OpKind::all_gather},
      {"reduceoop", OpKind::reduce_scatter},
      {"reduce", OpKind::reduce},
      {"broadcast", OpKind::broadcast},
      {"gather", OpKind::gather},
      {"scatter", OpKind::scatter},
      {"barrier", OpKind::barrier},
      {"send", OpKind::send},
      {"recv", OpKind::recv}};
  std::string plain{function};
  std::erase(plain, '_');
  for (const auto& [prefix, kind] : prefixes) {
    if (plain.starts_with(prefix)) return kind;
  }
  return OpKind::unknown;
}

// "send 0->1" and "recv 0<-1" both end with the peer.
int peer_of(std::string_view function) {
  const std::size_t arrow = std::min(function.find("->"), function.find("<-"));
  int peer = -1;
  if (arrow != std::string_view::npos) {
    std::from_chars(function.data() + arrow + 2, function.data() + function.size(), peer);
  }
  return std::max(peer, -1);
}

std::int64_t total(const std::vector<std::int64_t>& counts) {
  std::int64_t sum = 0;
  for (const std::int64_t count : counts) {
    if (count < 0 || __builtin_add_overflow(sum, count, &sum)) return -1;
  }
  return counts.empty() ? -1 : sum;
}

std::int64_t count_of(OpKind kind, const RecorderEntry& entry) {
  if (function_of(entry).ends_with("_oop")) return -1;
  switch (kind) {
    case OpKind::unknown:
    case OpKind::all_to_all:  // The entry does not say whether it has splits.
      return -1;
    case OpKind::scatter:  // ProcessGroupNCCL records other tensors on the root than elsewhere.
      return entry.profiling_name.starts_with("nccl:") ? -1 : total(entry.output_counts);
    case OpKind::all_gather:
    case OpKind::recv:
      return total(entry.output_counts);
    default:
      return total(entry.input_counts);
  }
}

// 0 unless the count gives that tensor's elements.
std::uint32_t shape_of(OpKind kind, const RecorderEntry& entry) {
  const bool receives = kind == OpKind::recv || kind == OpKind::scatter;
  const auto& counts = receives ? entry.output_counts : entry.input_counts;
  if (counts.size() != 1 || count_of(kind, entry) < 0) return 0;
  return receives ? entry.output_shape : entry.input_shape;
}

// Only Gloo retires an entry just when it ends, and before 2.15 it never marks one completed.
// Others also retire what timed out, or what they cannot watch.
CallState state_of(const RecorderEntry& entry) {
  const bool finished = entry.completed || (entry.retired && backend_of(entry) == "gloo");
  return finished ? CallState::finished : CallState::pending;
}

// A communicator while its entries are added.
struct End {
  Communicator communicator;
  std::optional<std::uint64_t> pg_id;
  std::optional<std::uint64_t> first_p2p_id;
  std::uint64_t batch_id = 0;  // The p2p_seq_id that the transfers from `batch_start` share.
  std::size_t batch_start = 0;
  bool batch_open = false;  // The latest entry was a transfer.
};

class TraceBuilder {
 public:
  explicit TraceBuilder(const RecorderContents& contents) : contents_{contents} {
    starts_.reserve(contents.entries.size());
    for (const RecorderGroup& group : contents.groups) {
      groups_[group.name] = &group;
      for (const std::string& backend : group.backends)
        end_of(group.name, std::string{backend_name(backend)});
    }
  }

  void add(const RecorderEntry& entry) {
    End& end = end_of(entry);
    const SiteId site = entry.site < contents_.sites.size() ? entry.site : 0;
    const Call call{
        .op = recorded_operation(entry, site == 0 ? no_site_ : contents_.sites[site]),
        .site = site,
        .state = state_of(entry),
        .timed = entry.timeout && *entry.timeout < default_timeout(end.communicator.backend)};
    start_ = {.time = entry.time, .thread = entry.thread, .duration = entry.duration};
    if (is_transfer(call.op.kind)) {
      add_transfer(end, entry, call);
    } else if (function_of(entry) == "coalesced" && end.batch_open &&
               entry.p2p_seq_id == end.batch_id) {
      // ProcessGroupNCCL retires and times only this entry, which closes a batch.
      std::vector<Call>& transfers = end.communicator.transfers.edit();
      for (std::size_t index = end.batch_start; index < transfers.size(); ++index) {
        transfers[index].state = call.state;
        if (entry.duration > 0) starts_[transfers[index].order - 1].duration = entry.duration;
      }
    } else {
      add_collective(end.communicator, entry.collective_seq_id, call);
    }
    end.batch_open = is_transfer(call.op.kind);
  }

  Trace finish() && {
    Trace trace{.source = TraceSource::flight_recorder, .starts = std::move(starts_)};
    trace.has_gpu_times = contents_.has_gpu_times;
    forget_earlier_worlds_groups();
    for (End& end : ends_) {
      if (end.communicator.backend == "nccl") finish_earlier(end.communicator.collectives.edit());
      // The status gives one number for collectives and transfers, which are counted apart.
      const auto status = contents_.last_completed.find(end.pg_id.value_or(-1));
      if (status != contents_.last_completed.end() && !end.first_p2p_id &&
          status->second <= end.communicator.collective_count)
        end.communicator.last_finished = status->second;
      if (end.first_p2p_id <= 1U) count_channels(end.communicator);
      trace.communicators.push_back(std::move(end.communicator));
    }
    return trace;
  }

 private:
  std::uint64_t next_order() {
    start_.order = starts_.size() + 1;
    return starts_.emplace_back(start_).order;
  }

  // Each world uses the same names for its groups, and gives them other members. Only the latest
  // world's lists are known. PyTorch numbers a backend's groups in order of creation.
  void forget_earlier_worlds_groups() {
    const auto world = std::find_if(ends_.rbegin(), ends_.rend(),
                                    [](const End& end) { return end.communicator.is_world; });
    if (world == ends_.rend() || world->communicator.ordinal == 0) return;
    const Communicator latest{.backend = world->communicator.backend,
                              .ordinal = world->communicator.ordinal};
    const std::optional<std::uint64_t> first_id = world->pg_id;
    std::vector<End> kept;
    for (End& end : ends_) {
      Communicator& own = end.communicator;
      if (!own.is_world && own.backend == latest.backend && end.pg_id && end.pg_id < first_id) {
        if (own.state == CommunicatorState::closed) continue;
        end = {.communicator = describe(own.name, own.backend)};
      }
      if (!own.is_world && !own.members.empty()) own.ordinal = latest.ordinal;
      kept.push_back(std::move(end));
    }
    ends_ = std::move(kept);
  }

  End& end_of(const std::string& name, const std::string& backend) {
    const auto [found, is_new] = latest_.try_emplace({name, backend}, ends_.size());
    if (is_new) ends_.push_back({.communicator = describe(name, backend)});
    return ends_[found->second];
  }

  End& end_of(const RecorderEntry& entry) {
    // Most entries are of a group that was just used.
    std::size_t& recent = recent_ends_[entry.pg_id % recent_ends_.size()];
    if (recent < ends_.size()) {
      End& end = ends_[recent];
      const Communicator& known = end.communicator;
      if (end.pg_id == entry.pg_id && known.state != CommunicatorState::closed &&
          known.name == entry.group_name &&
          (entry.group_description.empty() || known.description == entry.group_description) &&
          known.backend == backend_of(entry))
        return end;
    }
    End& end = find_end_of(entry);
    recent = &end - ends_.data();
    return end;
  }

  // A job that destroys its groups and starts again reuses their names.
  End& find_end_of(const RecorderEntry& entry) {
    const std::string backend{backend_of(entry)};
    End* end = &end_of(entry.group_name, backend);
    if (end->pg_id && end->pg_id != entry.pg_id) {
      End next{.communicator = describe(entry.group_name, backend)};
      // Once the buffer has wrapped, ranks differ in how many of the earlier ones they remember.
      if (contents_.entries.front().record_id == 0) {
        end->communicator.state = CommunicatorState::closed;
        next.communicator.ordinal = end->communicator.ordinal + 1;
        latest_[{entry.group_name, backend}] = ends_.size();
        end = &ends_.emplace_back();
      }
      *end = std::move(next);
    }
    end->pg_id = entry.pg_id;
    if (!entry.group_description.empty()) end->communicator.description = entry.group_description;
    if (entry.group_description == "default_pg") {
      end->communicator.is_world = true;
      end->communicator.members.clear();
      end->communicator.group_rank = contents_.rank;
    }
    return *end;
  }

  [[nodiscard]] Communicator describe(const std::string& name, const std::string& backend) const {
    Communicator communicator{.name = name, .backend = backend};
    const auto found = groups_.find(name);
    if (found == groups_.end()) return communicator;
    const RecorderGroup& group = *found->second;
    const auto own = std::find(group.members.begin(), group.members.end(), contents_.rank);
    communicator.group_rank = group.is_listed && own != group.members.end()
                                  ? static_cast<int>(own - group.members.begin())
                                  : group.own_rank;
    communicator.is_world = group.is_world;
    communicator.description = group.description;
    communicator.size = static_cast<int>(group.members.size());
    if (group.is_listed && !group.is_world) {
      communicator.members = group.members;
    } else {
      communicator.venue = group.venue;
    }
    if (group.destroyed) communicator.state = CommunicatorState::closed;
    return communicator;
  }

  void add_transfer(End& end, const RecorderEntry& entry, Call call) {
    if (!end.first_p2p_id) end.first_p2p_id = entry.p2p_seq_id;
    if (!end.batch_open || entry.p2p_seq_id != end.batch_id) {
      end.batch_id = entry.p2p_seq_id;
      end.batch_start = end.communicator.transfers.size();
    }
    call.order = next_order();
    end.communicator.transfers.push_back(call);
  }

  void add_collective(Communicator& communicator, std::uint64_t seq, Call call) {
    std::vector<Call>& calls = communicator.collectives.edit();
    if (seq == 0) return;
    call.seq = seq;
    if (!calls.empty() && seq <= calls.back().seq) {
      add_out_of_turn(calls, call);
      return;
    }
    if (!calls.empty() && seq - calls.back().seq <= max_skipped_numbers + 1) {
      while (calls.back().seq + 1 < seq) {
        calls.push_back(
            {.seq = calls.back().seq + 1, .order = next_order(), .state = CallState::finished});
      }
    }
    call.order = next_order();
    calls.push_back(call);
    communicator.collective_count = seq;
  }

  // Coalesced calls share a number, and two threads may record theirs in the other order.
  void add_out_of_turn(std::vector<Call>& calls, Call call) {
    const auto same = std::partition_point(calls.begin(), calls.end(),
                                           [&](const Call& other) { return other.seq < call.seq; });
    if (same->seq != call.seq) return;
    if (same->op.kind == OpKind::unknown) {
      start_.order = call.order = same->order;
      starts_[call.order - 1] = start_;
      *same = call;
    } else if (call.op.kind != OpKind::unknown) {
      same->op.count = -1;
      same->op.type = DataType::unknown;
    }
    if (same + 1 == calls.end()) same->state = call.state;
  }

  // NCCL runs a communicator's collectives in order, while its watchdog retires them late.
  static void finish_earlier(std::vector<Call>& calls) {
    bool later_finished = false;
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      if (later_finished) call->state = CallState::finished;
      later_finished |= call->state == CallState::finished && call->op.kind != OpKind::unknown;
    }
  }

  static void count_channels(Communicator& communicator) {
    std::map<std::pair<OpKind, int>, std::uint64_t> counts;
    for (Call& call : communicator.transfers.edit())
      call.seq = ++counts[{call.op.kind, call.op.peer}];
    for (const auto& [key, count] : counts) {
      communicator.channels.push_back({.kind = key.first, .peer = key.second, .count = count});
    }
  }

  const RecorderContents& contents_;
  Stack no_site_;
  std::map<std::string, const RecorderGroup*> groups_;
  std::vector<End> ends_;
  std::map<std::pair<std::string, std::string>, std::size_t> latest_;  // By name and backend.
  std::array<std::size_t, 16> recent_ends_{};                          // By pg_id.
  std::vector<CallStart> starts_;
  CallStart start_;  // Of the entry that is being added.
};

}  // namespace

std::int64_t element_count(const std::vector<std::int64_t>& sizes) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return -1;
  }
  return count;
}

DataType recorded_type(std::string_view name) {
  static constexpr std::pair<std::string_view, DataType> types[] = {
      {"Byte", DataType::uint8},
      {"Char", DataType::int8},
      {"Short", DataType::int16},
      {"Int", DataType::int32},
      {"Long", DataType::int64},
      {"Half", DataType::float16},
      {"Float", DataType::float32},
      {"Double", DataType::float64},
      {"ComplexFloat", DataType::complex64},
      {"ComplexDouble", DataType::complex128},
      {"Bool", DataType::boolean},
      {"BFloat16", DataType::bfloat16},
      {"Float8_e5m2", DataType::float8_e5m2},
      {"Float8_e4m3fn", DataType::float8_e4m3fn},
      {"UInt32", DataType::uint32},
      {"UInt64", DataType::uint64}};
  for (const auto& [known, type] : types) {
    if (name == known) return type;
  }
  return DataType::unknown;
}

Operation recorded_operation(const RecorderEntry& entry, const Stack& site) {
  const OpKind kind = kind_of(function_of(entry));
  // Older versions record NCCL's barrier as the all-reduce that it is made of.
  const bool in_barrier = !site.empty() && site.front().function == "barrier" &&
                          site.front().file.ends_with("distributed_c10d.py");
  if (kind == OpKind::barrier || (kind == OpKind::all_reduce && in_barrier)) {
    return {.kind = OpKind::barrier};
  }
  return {.kind = kind,
          .type = kind == OpKind::unknown ? DataType::unknown : entry.type,
          .count = count_of(kind, entry),
          .peer = peer_of(function_of(entry)),
          .shape = shape_of(kind, entry)};
}

Trace recorder_trace(const RecorderContents& contents) {
  TraceBuilder builder{contents};
  for (const RecorderEntry& entry : contents.entries) builder.add(entry);
  Trace trace = std::move(builder).finish();
  if (!contents.sites.empty()) trace.sites = contents.sites;
  return trace;
}

}  // namespace ddpdiag
