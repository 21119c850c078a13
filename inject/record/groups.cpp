#include "inject/record/groups.h"

#include <tuple>

#include "inject/record/recorder.h"
#include "inject/shared/ring_checks.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

using ring::GroupState;

bool is_over(GroupState state) {
  return state == GroupState::closed || state == GroupState::failed;
}

// An empty slot, or else that of the oldest closed group, a world last.
ring::Group* claim_slot(ring::File& file) {
  for (;;) {
    ring::Group* best = nullptr;
    GroupState best_state{};
    const auto age = [](const ring::Group& group) {
      return std::tuple{load(group.is_world), load(group.serial)};
    };
    for (ring::Group& group : file.groups) {
      const GroupState state = load(group.state);
      if (state == GroupState::empty || (is_over(state) && (!best || age(group) < age(*best)))) {
        best = &group;
        best_state = state;
      }
      if (state == GroupState::empty) break;
    }
    if (best == nullptr || replace(best->state, best_state, GroupState::writing)) return best;
  }
}

// A name is free again once its group is destroyed, so equal groups are told apart by their order.
// The members of a c10d group may each have had another place in the one before.
std::int32_t next_ordinal(const Recorder& recorder, const ring::Group& made,
                          const ring::Venue* venue) {
  const ring::File& file = *recorder.file;
  const std::uint32_t first_serial = made.run_count > 0 ? recorder.groups.world.serial : 0;
  const auto is_like = [&](const ring::Group& group) {
    if (venue == nullptr) {
      return group.group_rank == made.group_rank &&
             std::memcmp(group.runs, made.runs, sizeof made.runs) == 0;
    }
    const ring::Venue& other = file.venues[&group - file.groups];
    return group.size == made.size && other.group_serial == load(group.serial) &&
           other.port == venue->port && other.prefix == venue->prefix &&
           std::strcmp(other.host, venue->host) == 0;
  };
  std::int32_t ordinal = 0;
  for (const ring::Group& group : file.groups) {
    if (load(group.state) == GroupState::empty) break;
    if (load(group.serial) > first_serial && group.backend == made.backend &&
        std::strcmp(group.name, made.name) == 0 && is_like(group)) {
      ordinal = std::max(ordinal, group.ordinal + 1);
    }
  }
  return ordinal;
}

}  // namespace

Members::Members(const ring::Group& group) noexcept : count_{group.run_count} {
  std::copy_n(group.runs, count_, runs_);
  if (group.is_world) runs_[count_++] = {0, 1, group.size};
}

void Members::append(std::int32_t rank) noexcept {
  ring::RankRun* last = count_ > 0 ? &runs_[count_ - 1] : nullptr;
  if (last != nullptr && last->count == 1) last->stride = rank - last->first;
  if (last != nullptr && rank == last->first + last->stride * last->count) {
    ++last->count;
  } else if (count_ < std::size(runs_)) {
    runs_[count_++] = {rank, 1, 1};
  } else {
    overflowed_ = true;
  }
}

std::int32_t Members::at(std::int64_t group_rank) const noexcept {
  for (const ring::RankRun& run : runs()) {
    if (group_rank >= 0 && group_rank < run.count) {
      return static_cast<std::int32_t>(run.first + group_rank * run.stride);
    }
    group_rank -= run.count;
  }
  return -1;
}

ring::Group* open_group(Recorder& recorder, const NewGroup& group) noexcept {
  ring::Group* slot = claim_slot(*recorder.file);
  if (slot == nullptr) {
    recorder.flag(ring::groups_full);
    recorder.note_progress();
    return nullptr;
  }
  ring::Group made{.state = GroupState::writing,
                   .backend = group.backend,
                   .is_world = group.is_world,
                   .run_count = static_cast<std::uint8_t>(group.members.runs().size()),
                   .size = group.size,
                   .group_rank = group.group_rank,
                   .site = group.site,
                   .created_at = now(),
                   .first_call = load(recorder.header().call_count) + 1};
  copy_text(made.name, group.name);
  copy_text(made.description, group.description);
  std::ranges::copy(group.members.runs(), made.runs);
  made.ordinal = next_ordinal(recorder, made, group.venue);

  replace(slot->serial, load(slot->serial), 0);
  *slot = made;
  const std::uint32_t serial = add(recorder.header().group_count, 1);
  const std::size_t index = slot - recorder.file->groups;
  if (group.venue != nullptr) {
    ring::Venue& venue = recorder.file->venues[index] = *group.venue;
    store(venue.group_serial, serial);
  }
  store(slot->serial, serial);
  store(recorder.file->checks.groups[index], check_of_group(*recorder.file, index));
  store(slot->state, GroupState::creating);
  if (group.is_world) {
    recorder.groups.world = GroupRef::to(slot);
    store(recorder.groups.has_world, true);
  }
  recorder.note_progress();
  return slot;
}

[[gnu::noinline]] void set_group_state(Recorder& recorder, ring::Group* group,
                                       GroupState state) noexcept {
  if (group == nullptr) return;
  const GroupState before = load(group->state);
  if (is_over(before) || before == state || !replace(group->state, before, state)) return;
  if (state == GroupState::ready) recorder.note_progress();
}

}  // namespace ddpdiag::inject
