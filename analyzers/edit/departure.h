// Where two ranks parted: the first call of each after the last one that they had in common.
#pragma once

#include "analyzers/edit/drift.h"

namespace ddpdiag {

// One rank at a moment of its routine.
struct Move {
  RankClass side;  // With the call that it made then.
  const Routine* routine = nullptr;
  std::size_t at = 0;

  [[nodiscard]] PlaceId place() const { return routine->place_at(at); }
  [[nodiscard]] PlaceId previous() const { return routine->place_at(at - 1); }
  // Empty if there was no call before.
  [[nodiscard]] const Stack& previous_site() const;
  // How often it had called from the place of that move before.
  [[nodiscard]] std::uint64_t earlier(const Move& like) const;
  [[nodiscard]] std::span<const Step> usual_path() const { return routine->usual_path(at); }
  // The call that its routine made due, or 0.
  [[nodiscard]] PlaceId due() const;
};

struct Departure {
  Move one;
  Move other;
  std::optional<Drift> drift;  // They parted earlier, and ran on.
};

// The points at which two ranks may have parted, the earliest first. The last is the calls that
// they are at, if each needs the other rank or both are at one place. There is none if one rank is
// only behind the other.
std::vector<Departure> find_departures(const Job& job, Routines& routines, const RankClass& one,
                                       const RankClass& other);

}  // namespace ddpdiag
