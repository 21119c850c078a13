// The hashes by which a reader knows that a ring is damaged. They are part of its format.
//
// The shim writes a check after its record, and zeroes it before it rewrites the record. So
// wherever a process stops, a check is 0 or right, or its record is marked as being written.
#pragma once

#include <cstring>
#include <string_view>

#include "inject/shared/ring_format.h"

namespace ddpdiag::ring {

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) noexcept {
  const std::uint64_t product = (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 32);
}

// What a collective adds to its interval's hash.
constexpr std::uint32_t interval_share(const Operation& op, std::uint64_t seq) {
  // Equal all_to_all splits may be spelled out on one rank and left out on another.
  const std::int64_t count = op.kind == Kind::all_to_all ? 0 : op.count;
  const std::uint64_t small =
      static_cast<std::uint64_t>(op.peer) << 24 | static_cast<std::uint8_t>(op.kind) << 16 |
      static_cast<std::uint8_t>(op.type) << 8 | static_cast<std::uint8_t>(op.reduction);
  return static_cast<std::uint32_t>(mix(mix(seq, count), small));
}

class Checksum {
 public:
  Checksum& add(auto... numbers) {
    ((hash_ = mix(hash_, static_cast<std::uint64_t>(numbers))), ...);
    return *this;
  }
  Checksum& add_bytes(const void* data, std::size_t size) {
    for (std::size_t at = 0; at < size; at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + at, std::min<std::size_t>(8, size - at));
      add(word);
    }
    return *this;
  }
  Checksum& add_text(const char* text, std::size_t room) {
    return add_bytes(text, strnlen(text, room));
  }
  [[nodiscard]] Check get() const { return std::max<Check>(static_cast<Check>(hash_ >> 48), 1); }

 private:
  std::uint64_t hash_ = 1;
};

// A bool of a damaged ring may hold any value.
inline unsigned char byte_of(const bool& flag) {
  return *reinterpret_cast<const unsigned char*>(&flag);
}

inline Check check_of_identity(const File& file) {
  const Header& header = file.header;
  return Checksum{}
      .add(header.pid, header.parent_pid, header.pid_namespace, header.start_ticks,
           header.started_at, file.network)
      .add_bytes(file.command, sizeof file.command)
      .add_text(file.directory, sizeof file.directory)
      .get();
}

inline Check check_of_environment(const File& file) {
  return Checksum{}.add_bytes(file.environment, sizeof file.environment).get();
}

inline Check check_of(const Store& store) {
  return Checksum{}
      .add(store.time, store.port, store.rank, store.world_size, byte_of(store.is_server),
           byte_of(store.connected))
      .add_text(store.host, sizeof store.host)
      .get();
}

inline Check check_of(const Group& group, const Venue& venue) {
  return Checksum{}
      .add(group.serial, group.backend, byte_of(group.is_world), group.run_count, group.ordinal,
           group.size, group.group_rank, group.site, group.created_at, group.first_call)
      .add_text(group.name, sizeof group.name)
      .add_text(group.description, sizeof group.description)
      .add_bytes(group.runs, sizeof group.runs)
      .add_bytes(&venue, sizeof venue)
      .get();
}

inline Check check_of_group(const File& file, std::size_t slot) {
  return check_of(file.groups[slot], file.venues[slot]);
}

inline Check check_of_frame(const File& file, Site site) {
  const Frame& frame = file.frames[site];
  Checksum sum;
  for (const std::uint32_t offset : {frame.file % text_capacity, frame.function % text_capacity})
    sum.add_text(file.text + offset, text_capacity - offset);
  return sum.add(frame.parent, frame.file, frame.function, frame.line).get();
}

// Of the fields that never change. Their products do not wait for each other.
inline Check check_of(const Call& call, std::uint64_t number) {
  const auto pair = [](std::uint32_t high, std::uint32_t low) {
    return std::uint64_t{high} << 32 | low;
  };
  const Operation& op = call.op;
  const std::uint32_t kinds = static_cast<std::uint8_t>(op.kind) << 16 |
                              static_cast<std::uint8_t>(op.type) << 8 |
                              static_cast<std::uint8_t>(op.reduction);
  return Checksum{}
      .add(mix(number, call.time) + mix(call.seq, op.count) +
           mix(pair(op.peer, kinds), pair(call.site, call.tid)) +
           pair(call.tag_or_step, std::uint32_t{call.group} << 16 | call.model))
      .get();
}

}  // namespace ddpdiag::ring
