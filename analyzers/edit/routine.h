// A rank's routine: its calls in all of its groups, in order, by the place that made each.
#pragma once

#include <map>
#include <span>

#include "analyzers/edit/sides.h"

namespace ddpdiag {

// A whole stack and a kind of call, so two uses of one helper are two places. The numbers are equal
// on all ranks, and start at 1.
using PlaceId = int;

struct Step {
  const Call* call = nullptr;
  std::size_t communicator = 0;  // An index into Trace::communicators.
  PlaceId place = 0;
};

// The calls of one thread. An index `at` stands for the moment before steps[at].
struct Routine {
  std::vector<Step> steps;
  std::map<PlaceId, std::uint64_t> forgotten;  // The collectives that are no longer held.
  bool is_whole = true;                        // Nothing was forgotten.
  bool is_counted = true;                      // All that was is in `forgotten`.

  // The end, for a null call.
  [[nodiscard]] std::size_t index_of(const Call* call) const;
  // 0 outside the steps.
  [[nodiscard]] PlaceId place_at(std::size_t at) const;
  [[nodiscard]] std::uint64_t count(PlaceId place, std::size_t at) const;
  // How often a call from `to` had come directly after one from `from`.
  [[nodiscard]] std::uint64_t count_moves(PlaceId from, PlaceId to, std::size_t at) const;
  // What came directly after the call from `place` that had `earlier` such calls before it, or 0.
  [[nodiscard]] PlaceId place_after(PlaceId place, std::uint64_t earlier) const;
  // The calls that are due. They are those that followed the earlier moment that is most like this
  // one: the one whose own latest calls were the same for the longest. A call is due
  // only if all since its last use is alike, or any turn of a loop could pass for its last.
  [[nodiscard]] std::span<const Step> usual_path(std::size_t at) const;
};

// Ranks that made the same calls share their routine.
class Routines {
 public:
  // Of the thread that has that role: see thread_role().
  const Routine& of(const Member& member, const std::string& role);
  PlaceId place_of(const Stack& site, OpKind kind);
  // 0 for a side without a call.
  PlaceId place_of(const RankClass& side);

 private:
  Routine read(const Trace& trace, const std::string& role);

  std::map<std::pair<std::string, OpKind>, PlaceId> places_;
  std::map<std::pair<const void*, OpKind>, PlaceId> by_stack_;
  std::map<std::pair<std::string, std::vector<const void*>>, Routine> routines_;
};

}  // namespace ddpdiag
