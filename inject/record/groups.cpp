#include "inject/record/groups.h"

#include <tuple>

#include "inject/record/recorder.h"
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

// Names start again after destroy_process_group, so equal groups are told apart by their order.
std::int32_t next_ordinal(const ring::File& file, const ring::Group& made) {
  std::int32_t ordinal = 0;
  for (const ring::Group& group : file.groups) {
    if (load(group.state) == GroupState::empty) break;
    if (load(group.serial) != 0 && group.backend == made.backend &&
        group.group_rank == made.group_rank && std::strcmp(group.name, made.name) == 0 &&
        std::memcmp(group.runs, made.runs, sizeof made.runs) == 0) {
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
  made.ordinal = next_ordinal(*recorder.file, made);

  replace(slot->serial, load(slot->serial), 0);
  *slot = made;
  store(slot->serial, add(recorder.header().group_count, 1));
  store(slot->state, GroupState::creating);
  if (group.is_world) store(recorder.groups.has_world, true);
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
