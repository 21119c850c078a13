// The ring's table of groups: c10d backends, and NCCL communicators used without c10d.
#pragma once

#include <string_view>

#include "inject/record/handle_map.h"
#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

struct Recorder;

// A group that stays recognisable after its slot is reused.
struct GroupRef {
  ring::Group* slot;
  std::uint32_t serial;

  static GroupRef to(ring::Group* group) noexcept {
    return {group, group != nullptr ? load(group->serial) : 0};
  }
  [[nodiscard]] ring::Group* get() const noexcept {
    return slot != nullptr && load(slot->serial) == serial ? slot : nullptr;
  }
};

// A c10d backend.
struct BackendRef : GroupRef {
  std::int64_t given_timeout;   // In milliseconds. 0 if unknown.
  const std::int64_t* timeout;  // Where the backend keeps it, if it is known to stay there.

  [[nodiscard]] std::int64_t present_timeout() const noexcept {
    return load(timeout != nullptr ? *timeout : given_timeout);
  }
  // Shorter than PyTorch's default: whoever chose it may mean to handle it.
  [[nodiscard]] bool has_short_timeout() const noexcept {
    const std::int64_t minutes = present_timeout() / 60'000;
    return minutes < (slot->backend == ring::Backend::gloo ? 30 : 10);
  }
};

struct GroupTables {
  HandleMap<BackendRef, 4 * ring::group_capacity> by_backend;
  HandleMap<ring::Venue, ring::group_capacity> by_store;
  GroupRef world;                                    // The latest.
  std::uint64_t backend_keys[ring::group_capacity];  // By slot.
  bool has_world;
};

// Global ranks, kept as runs. Too irregular a list becomes "unknown".
class Members {
 public:
  Members() = default;
  explicit Members(const ring::Group& group) noexcept;

  void append(std::int32_t rank) noexcept;
  [[nodiscard]] std::int32_t at(std::int64_t group_rank) const noexcept;  // -1 when unknown.
  [[nodiscard]] std::span<const ring::RankRun> runs() const noexcept {
    return {runs_, overflowed_ ? 0 : count_};
  }

 private:
  decltype(ring::Group::runs) runs_ = {};
  std::size_t count_ = 0;
  bool overflowed_ = false;
};

struct NewGroup {
  std::string_view name;
  std::string_view description;
  ring::Backend backend = ring::Backend::gloo;
  bool is_world = false;
  int size = 0;
  int group_rank = -1;
  Members members;
  ring::Site site = 0;
  const ring::Venue* venue = nullptr;
};

// In the state `creating`. Null when every slot holds an open group.
ring::Group* open_group(Recorder& recorder, const NewGroup& group) noexcept;

// Does nothing to null, or to a group that is closed already.
void set_group_state(Recorder& recorder, ring::Group* group, ring::GroupState state) noexcept;

}  // namespace ddpdiag::inject
