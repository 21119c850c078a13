// Turns what PyTorch's Flight Recorder holds, in a dump or in a process's memory, into a Trace.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

// The fields have the names that they have in a dump, where there is one.
struct RecorderEntry {
  std::uint64_t record_id = 0;
  std::uint64_t pg_id = 0;  // Local to the process. It tells apart groups that reuse a name.
  std::string group_name;
  std::string group_description;
  std::uint64_t collective_seq_id = 0;
  std::uint64_t p2p_seq_id = 0;
  std::string profiling_name;              // "nccl:all_reduce", "gloo:send 0->1".
  std::vector<std::int64_t> input_counts;  // The elements of each tensor: see element_count.
  std::vector<std::int64_t> output_counts;
  std::uint32_t input_shape = 0;  // Packed, of the last tensor.
  std::uint32_t output_shape = 0;
  DataType type = DataType::unknown;  // Of the first input, or else of the first output.
  Seconds time = 0;
  Seconds duration = 0;  // 0 when unknown.
  int thread = 0;
  SiteId site = 0;  // An index into RecorderContents::sites.
  bool retired = false;
  bool completed = false;  // Its state is "completed".
  // Only of a living process: a dump is written when the timeout has already passed.
  std::optional<Seconds> timeout;
};

struct RecorderGroup {
  std::string name;
  std::vector<Rank> members;  // By group rank.
  bool is_world = false;
  // These get a communicator even if they made no call.
  std::vector<std::string> backends;
  bool destroyed = false;
  std::string description;
  // Only of a living process.
  bool is_listed = true;  // Otherwise `members` only shows its size.
  int own_rank = -1;
  std::optional<Venue> venue;
};

struct RecorderContents {
  Rank rank = -1;
  std::vector<RecorderGroup> groups;   // In order of creation. Entries may name others.
  std::vector<RecorderEntry> entries;  // Oldest first.
  std::vector<Stack> sites{Stack{}};
  std::map<std::uint64_t, std::uint64_t> last_completed;  // By pg_id, from pg_status.
  bool has_gpu_times = false;
};

// The product of a tensor's sizes, or -1 if that is no count.
std::int64_t element_count(const std::vector<std::int64_t>& sizes);

// From a dump's name for a type: "Float", "BFloat16".
DataType recorded_type(std::string_view name);

// The recorder holds no root, reduction or tag, so those stay unknown.
Operation recorded_operation(const RecorderEntry& entry, const Stack& site);

// Collectives keep PyTorch's numbers, which agree between ranks even after the buffer has wrapped.
// A few numbers that it skipped (Gloo's monitored_barrier takes two) become finished calls of an
// unknown kind.
Trace recorder_trace(const RecorderContents& contents);

}  // namespace ddpdiag
