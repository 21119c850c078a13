// One thing that went wrong, with all that is needed to rank it among the others.
#pragma once

#include <compare>
#include <cstdint>
#include <map>

#include "analyzers/model/diagnosis.h"
#include "analyzers/model/strength.h"

namespace ddpdiag {

// A place on one rank's way. The points of different ranks are never compared.
struct Point {
  std::uint64_t call = 0;  // By Call::order.
  int step = 0;            // Among the points at that call.

  auto operator<=>(const Point&) const = default;  // NOLINT(modernize-use-nullptr)
};

namespace point {
inline constexpr Point before_job{0, 0};
inline constexpr Point start{0, 1};
constexpr Point before_call(std::uint64_t order) { return {order, 2}; }
constexpr Point at_call(std::uint64_t order) { return {order, 3}; }
inline constexpr Point after_calls{UINT64_MAX, 4};
inline constexpr Point now{UINT64_MAX, 5};
// From here on, what happens may come of the ranks that it waits for.
inline constexpr Point in_wait{UINT64_MAX, 6};
inline constexpr Point end{UINT64_MAX, 7};
}  // namespace point

// A fact's position: where it lies on the way of each rank that takes part in it.
using When = std::map<Rank, Point>;

inline When at(Point point, const RankSet& ranks) {
  When when;
  for (const Rank rank : ranks) when.emplace_hint(when.end(), rank, point);
  return when;
}

// What a fact does to the job.
enum class Effect : std::uint8_t {
  holds,       // The job cannot get past it.
  wrong_data,  // Every rank got past it, with data that may end one later.
  none,        // Every rank got past it.
  symptom,     // A delay or a wait, which may pass, and which other trouble also brings on.
};

struct Fact {
  Finding finding;  // Its cause, the ranks that it accuses, and its words.
  Strength strength = Strength::hint;
  When when;
  Effect effect = Effect::holds;
  RankSet cleared;             // Ranks whose trouble it accounts for, whenever that came.
  bool is_comparison = false;  // It accuses a side, and more ranks could have made that the larger.
  // Of a fact that a log states: its place among the errors that processes gave as their own, and
  // what it makes of the job.
  std::optional<std::size_t> line;
  std::optional<Verdict> verdict;
};

}  // namespace ddpdiag
