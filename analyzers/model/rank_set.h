// A set of global ranks, printed as ranges so that any world size fits a line.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

#include "analyzers/model/shared_list.h"

namespace ddpdiag {

// A rank in the whole job. Ranks within a group are always named `group_rank`.
using Rank = int;

class RankSet {
 public:
  RankSet() = default;
  RankSet(std::initializer_list<Rank> ranks) : RankSet{std::vector<Rank>{ranks}} {}
  explicit RankSet(std::vector<Rank> ranks);

  void insert(Rank rank);
  void insert(const RankSet& other);
  [[nodiscard]] RankSet without(const RankSet& other) const;

  [[nodiscard]] bool contains(Rank rank) const;
  [[nodiscard]] bool empty() const { return ranks_.empty(); }
  [[nodiscard]] std::size_t size() const { return ranks_.size(); }
  [[nodiscard]] Rank front() const { return ranks_.front(); }
  [[nodiscard]] auto begin() const { return ranks_.begin(); }
  [[nodiscard]] auto end() const { return ranks_.end(); }
  // Equal for a set and its unchanged copies, which cost nothing.
  [[nodiscard]] const void* identity() const { return ranks_.identity(); }

  // "0-2, 5". Past a few ranges it ends with "... (N in all)".
  [[nodiscard]] std::string ranges() const;
  // "rank 3" or "ranks 0-2, 5".
  [[nodiscard]] std::string text() const;
  // Picks the form of a word that agrees with the set: `verb("is", "are")`.
  [[nodiscard]] const char* verb(const char* one, const char* many) const {
    return size() == 1 ? one : many;
  }

  bool operator==(const RankSet&) const = default;

 private:
  SharedList<Rank> ranks_;
};

}  // namespace ddpdiag
