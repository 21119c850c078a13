// What a job did, in a form that can be run again with other amounts of work: each rank's time is
// cut into pieces of work, one before each call, and the events that tie it to other ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analyzers/pace/meetings.h"
#include "analyzers/pace/stages.h"

namespace ddpdiag {

// The seconds of each piece, for each lane. Copies share the lanes that they do not change.
using Work = std::vector<SharedList<float>>;

struct Event {
  enum class Kind : std::uint8_t {
    arrives,    // It makes the call, which ends its piece of work.
    waits,      // Its program stands still until the meeting is over.
    gpu_waits,  // Its program goes on, but its later calls begin only then.
  };
  MeetingId meeting = no_meeting;
  float share = 0;  // Of the present piece of work: what is done just before the event.
  Kind kind = Kind::arrives;
};

struct Lane {
  const WaitHistory* rank = nullptr;
  std::size_t role = 0;
  Seconds from = 0;  // On its host's clock.
  Seconds to = 0;
  std::vector<Event> events;
  std::vector<float> durations;  // Of its calls. 0 where the end was not seen.
};

// The transfer that a piece of work leads up to, which tells a stage's forward from its backward.
enum class Heading : std::uint8_t { none, send_up, send_down, recv_up, recv_down };

// Lanes that make the same calls, so that their pieces of work can be compared one by one.
struct Role {
  struct Piece {
    SiteId site = 0;  // Of the first lane's call.
    Heading heading = Heading::none;
  };
  std::vector<std::size_t> lanes;
  std::vector<Piece> pieces;
  int stage = no_stage;
};

struct Schedule {
  struct Meeting {
    std::uint32_t size = 0;
    float longest_transfer = 0;  // The most that its transfer time may be.
  };
  Basis basis = Basis::host_waits;
  bool has_calls = false;  // Otherwise only the sums of each rank's work are known.
  std::vector<Lane> lanes;
  std::vector<Role> roles;
  std::vector<Meeting> meetings;
  Work work;
  // The lengths of the rounds: steps, or without calls stretches of time. Each has an equal share
  // of a lane's pieces.
  std::vector<Seconds> rounds;
  Seconds observed = 0;

  [[nodiscard]] std::size_t first_piece(std::size_t round, std::size_t piece_count) const {
    return round * piece_count / rounds.size();
  }
};

// Both leave out the first `from` seconds of the histories.

// Nothing if too few calls have times, or the ranks also wait where no call shows it.
std::optional<Schedule> schedule_of_calls(const Job& job, const TiedRanks& ranks, Seconds from);

// For a job whose calls have no times: its ranks meet once, at the end.
Schedule schedule_of_sums(const Job& job, const TiedRanks& ranks, Seconds from);

}  // namespace ddpdiag
