// A rank's calls by the place of the program that made them, in all of its groups.
#pragma once

#include <map>
#include <memory>

#include "analyzers/evidence/divergence.h"

namespace ddpdiag {

// Whether a call comes where the rank's earlier calls would have it.
enum class Routine : std::uint8_t {
  unknown,  // The rank has not been at its previous call's place before.
  kept,     // It has followed that place before.
  broken,
};

// Ranks that made the same calls share their histories, and are counted once.
class SiteCallCounts {
 public:
  // How many collectives of the place and kind of `like` came before that Call::order. Nothing if
  // the place is unknown, or if calls were lost without being counted.
  std::optional<std::uint64_t> before(const Trace& trace, const RankClass& like,
                                      std::uint64_t order);

  // The Call::order of the one that had `earlier` before it, if the trace holds it.
  std::optional<std::uint64_t> order_of(const Trace& trace, const RankClass& like,
                                        std::uint64_t earlier);

  Routine routine_of(const RankClass& side);
  // The side's previous call was from the same place.
  bool repeats(const RankClass& side);

 private:
  using Place = int;  // With the kind of call. 0 is unknown.
  struct History {
    std::vector<std::pair<std::uint64_t, Place>> calls;  // By order.
    std::map<Place, std::vector<std::uint64_t>> collectives;
    std::map<Place, std::uint64_t> forgotten;
    bool is_counted = true;
  };

  Place place_of(const Stack& site, OpKind kind);
  const History& history_of(const Trace& trace);

  std::map<std::pair<std::string, OpKind>, Place> places_;
  std::map<std::pair<const void*, OpKind>, Place> by_stack_;
  std::map<std::vector<const void*>, History> histories_;
  std::map<std::pair<const History*, std::uint64_t>, Routine> routines_;
};

}  // namespace ddpdiag
