// The latest timed calls of each rank, each with the *meeting* that it is part of: one collective
// on all of its members, or a send and its receive.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analyzers/pace/wait_history.h"

namespace ddpdiag {

using MeetingId = std::uint32_t;
inline constexpr MeetingId no_meeting = 0;

// Of each rank. Older calls would add little to a figure, and much to the cost of each look.
inline constexpr std::size_t most_replayed_calls = 8192;

struct TimedCall {
  const Call* call = nullptr;
  const CallStart* start = nullptr;
  MeetingId meeting = no_meeting;  // None if it is unfinished, or another rank's part is not held.
  std::uint32_t group = 0;         // An index into Job::groups.
};

struct Party {
  std::uint32_t rank = 0;  // An index into the TiedRanks.
  std::uint32_t call = 0;
};

struct Meetings {
  std::vector<std::vector<TimedCall>> calls;  // Of each of the TiedRanks, in order.
  std::vector<std::uint32_t> first_parties;   // Of each meeting, and one more for the end.
  std::vector<Party> parties;

  [[nodiscard]] std::size_t count() const { return first_parties.size() - 1; }
  [[nodiscard]] std::span<const Party> parties_of(MeetingId meeting) const {
    return {parties.data() + first_parties[meeting], parties.data() + first_parties[meeting + 1]};
  }
  [[nodiscard]] const TimedCall& call_of(const Party& party) const {
    return calls[party.rank][party.call];
  }
};

Meetings find_meetings(const Job& job, const TiedRanks& ranks);

}  // namespace ddpdiag
