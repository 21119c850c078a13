#include "inject/record/pinned_memory.h"

#include "inject/record/handle_map.h"

namespace ddpdiag::inject {
namespace {

struct PinnedBlock {
  std::uint64_t start;  // 0 for a free place.
  std::uint64_t size;
};

// Not in the recorder: memory is pinned before the first communicator is made, too.
constinit PinnedBlock pinned_blocks[8192] = {};
constinit std::size_t pinned_places_used = 0;
constinit bool has_lost_pinned_block = false;

std::span<PinnedBlock> used_pinned_places() { return {pinned_blocks, load(pinned_places_used)}; }

}  // namespace

void note_pinned(const void* start, std::size_t size) noexcept {
  if (start == nullptr) return;
  for (PinnedBlock& block : pinned_blocks) {
    if (load(block.start) != 0 || !replace(block.start, 0, key_of(start))) continue;
    store(block.size, size);
    raise_to(pinned_places_used, &block - pinned_blocks + 1);
    return;
  }
  store(has_lost_pinned_block, true);
}

void note_unpinned(const void* start) noexcept {
  for (PinnedBlock& block : used_pinned_places()) {
    if (load(block.start) == key_of(start) && replace(block.start, key_of(start), 0)) return;
  }
}

bool may_be_pinned(const void* address) noexcept {
  return load(has_lost_pinned_block) ||
         std::ranges::any_of(used_pinned_places(), [&](const PinnedBlock& block) {
           const std::uint64_t start = load(block.start);
           return start != 0 && key_of(address) - start < load(block.size);
         });
}

}  // namespace ddpdiag::inject
