#include "tool/collect/recorder/recorder_buffer.h"

#include <algorithm>
#include <climits>

#include "inject/shared/packed_shape.h"
#include "tool/collect/memory/std_containers.h"
#include "tool/collect/recorder/recorder_layout.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_entries_read = 20'000;
constexpr std::size_t max_capacity = 1 << 28;
constexpr std::size_t max_tensors = 1 << 18;
constexpr std::size_t max_frames = 1 << 14;
constexpr std::size_t max_groups = 1 << 16;
constexpr std::size_t max_members = 1 << 20;
constexpr int max_attempts = 6;

struct Header {
  Elements entries;
  std::size_t capacity = 0;
  std::size_t next = 0;
  std::uint64_t next_id = 0;
  std::uint64_t epoch = 0;
};

bool read_flag(const TargetMemory& memory, Address address) {
  const auto byte = memory.load<std::uint8_t>(address);
  require(byte <= 1);
  return byte == 1;
}

Seconds read_time(const TargetMemory& memory, Address address) {
  const auto nanoseconds = memory.load<std::int64_t>(address);
  require(nanoseconds > 0);
  return static_cast<Seconds>(nanoseconds) * 1e-9;
}

Header read_header(const TargetMemory& memory, Address recorder) {
  Header header{.capacity = memory.load(recorder + recorder_field::max_entries),
                .next = memory.load(recorder + recorder_field::next),
                .next_id = memory.load(recorder + recorder_field::id),
                .epoch = memory.load(recorder + recorder_field::reset_epoch)};
  require(header.capacity > 0 && header.capacity <= max_capacity);
  header.entries =
      vector_elements(memory, recorder + recorder_field::entries, entry_size, header.capacity);
  require(header.next <= header.entries.count && (header.next_id == 0 || header.entries.count > 0));
  return header;
}

// The sizes of all tensors are one list: the inputs' and then the outputs'.
void read_tensors(const TargetMemory& memory, Address at, RecorderEntry& entry) {
  const auto sizes = read_small_vector(memory, at + entry_field::sizes, 8 * max_tensors);
  auto next = sizes.begin();
  const auto read_side = [&](Address dims, Address dtypes, std::vector<std::int64_t>& counts,
                             std::uint32_t& shape) {
    for (const std::int64_t rank : read_small_vector(memory, at + dims, max_tensors)) {
      require(rank >= 0 && rank <= sizes.end() - next);
      counts.push_back(element_count({next, next + rank}));
      shape = pack_shape({next, next + rank});
      next += rank;
    }
    const Elements types = vector_elements(memory, at + dtypes, 1, max_tensors);
    require(types.count == counts.size());
    if (types.count > 0 && entry.type == DataType::unknown) {
      entry.type = static_cast<DataType>(memory.load<std::int8_t>(types.first));
    }
  };
  read_side(entry_field::input_dims, entry_field::input_dtypes, entry.input_counts,
            entry.input_shape);
  read_side(entry_field::output_dims, entry_field::output_dtypes, entry.output_counts,
            entry.output_shape);
  require(next == sizes.end());
}

// A torch::CapturedTraceback has its Python frames right after its vtable.
std::vector<RecordedFrame> read_frames(const TargetMemory& memory, Address traceback) {
  std::vector<RecordedFrame> frames;
  if (traceback == 0) return frames;
  const Elements elements = vector_elements(memory, traceback + 8, 16, max_frames);
  for (Address at = elements.first; frames.size() < elements.count; at += 16) {
    frames.push_back({memory.load(at), memory.load<std::int32_t>(at + 8)});
  }
  return frames;
}

BufferEntry read_entry(const TargetMemory& memory, const Header& header, std::size_t age) {
  const std::size_t count = header.entries.count;
  const Address at = header.entries.first + (header.next + count - 1 - age) % count * entry_size;
  RecorderEntry entry{
      .record_id = memory.load(at + entry_field::id),
      .pg_id = memory.load(at + entry_field::pg_id),
      .group_name = read_std_string(memory, at + entry_field::group_name),
      .group_description = read_std_string(memory, at + entry_field::group_description),
      .collective_seq_id = memory.load(at + entry_field::collective_seq_id),
      .p2p_seq_id = memory.load(at + entry_field::p2p_seq_id),
      .profiling_name = read_std_string(memory, at + entry_field::profiling_name),
      .time = read_time(memory, at + entry_field::time_created),
      .retired = read_flag(memory, at + entry_field::retired),
      .completed = read_flag(memory, at + entry_field::is_completed),
      .timeout = static_cast<Seconds>(memory.load<std::int64_t>(at + entry_field::timeout)) / 1000};
  require(entry.record_id == header.next_id - 1 - age &&
          memory.load(at + entry_field::reset_epoch) == header.epoch);
  read_tensors(memory, at, entry);
  const Seconds last_change =
      entry.completed ? read_time(memory, at + entry_field::time_completed) : entry.time;
  // On a GPU the watchdog discovers an end much later than it happens.
  if (entry.profiling_name.starts_with("gloo"))
    entry.duration = std::max(0.0, last_change - entry.time);
  return {.entry = std::move(entry),
          .frames = read_frames(memory, memory.load(at + entry_field::traceback)),
          .pthread = memory.load(at + entry_field::thread),
          .last_change = last_change};
}

// Reads from the newest entry backwards, away from the writer, and then sees how far it has come.
std::vector<BufferEntry> read_entries(const TargetMemory& memory, Address recorder) {
  const Header before = read_header(memory, recorder);
  const std::size_t wanted = std::min({before.entries.count, before.next_id, max_entries_read});
  std::vector<BufferEntry> entries;
  while (entries.size() < wanted) {
    auto entry = attempt([&] { return read_entry(memory, before, entries.size()); });
    if (!entry) break;
    entries.push_back(std::move(*entry));
  }
  memory.refresh();
  const Header after = read_header(memory, recorder);
  require(after.entries.first == before.entries.first && after.epoch == before.epoch &&
          after.next_id >= before.next_id);
  // The writer may be inside one more entry than it has counted.
  const std::uint64_t overwritten = after.next_id - before.next_id + (before.capacity > 1 ? 1 : 0);
  require(overwritten < before.capacity);
  const std::size_t intact = std::min(wanted, before.capacity - overwritten);
  require(entries.size() >= intact);
  entries.resize(intact);
  std::reverse(entries.begin(), entries.end());
  return entries;
}

// A map from (name, description) to ranks.
std::vector<RecorderGroup> read_groups(const TargetMemory& memory, Address recorder) {
  std::vector<RecorderGroup> groups;
  for (const Address pair : map_pairs(memory, recorder + recorder_field::group_ranks, max_groups)) {
    RecorderGroup group{.name = read_std_string(memory, pair + 32),
                        .is_world = read_std_string(memory, pair) == "default_pg"};
    const Elements ranks = vector_elements(memory, pair + 64, 8, max_members);
    for (std::size_t index = 0; index < ranks.count; ++index) {
      const auto rank = memory.load<std::uint64_t>(ranks.first + 8 * index);
      require(rank <= INT_MAX);
      group.members.push_back(static_cast<Rank>(rank));
    }
    if (!group.name.empty()) groups.push_back(std::move(group));  // Older Gloo leaves it out.
  }
  return groups;
}

RecorderBuffer read_once(const TargetMemory& memory, Address recorder) {
  memory.refresh();
  RecorderBuffer buffer{.enabled = read_flag(memory, recorder + recorder_field::enabled)};
  if (!buffer.enabled) return buffer;
  buffer.entries = read_entries(memory, recorder);
  if (auto groups = attempt([&] { return read_groups(memory, recorder); })) {
    buffer.groups = std::move(*groups);
  }
  return buffer;
}

}  // namespace

std::optional<RecorderBuffer> read_recorder_buffer(const TargetMemory& memory, Address recorder) {
  for (int count = 0; count < max_attempts; ++count) {
    if (auto buffer = attempt([&] { return read_once(memory, recorder); })) return buffer;
  }
  return std::nullopt;
}

}  // namespace ddpdiag
