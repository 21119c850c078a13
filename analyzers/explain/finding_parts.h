// The parts that findings are built from: lines, table rows and sentences.
#pragma once

#include <fmt/core.h>

#include "analyzers/blame/job_facts.h"
#include "analyzers/model/words.h"

namespace ddpdiag {

constexpr std::size_t max_locations = 8;

// The innermost of the user's lines in the stack.
std::optional<Location> locate(const Member& member, const Stack& stack);

// "train.py:61", or "an unknown line".
std::string place_of(const Stack& stack);

// "train.py:60 `if rank == 0:`".
std::string quote(const Member& member, const Frame& frame);

// Adds up to `depth` of the stack's user lines, innermost first, while there is room. `owner`
// names the process whose stack it is, if that is not the rank's own.
void add_lines(Finding& finding, const Member& member, const Stack& stack, std::size_t depth = 2,
               const std::string& owner = {});

// "2,359,808 x float32, root 0".
std::string arguments_of(const Group& group, const Operation& op);

// "all_reduce #1043 in group 0", "the creation of group 2", "recv from rank 1".
std::string describe(const WaitEdge& edge);

// The edges, with those that are alike joined. The first edge of each stands for the rest.
struct AlikeEdges {
  RankSet ranks;
  RankSet awaited;
  const WaitEdge* edge = nullptr;
};
std::vector<AlikeEdges> join_alike(const std::vector<WaitEdge>& edges);

// A row for each set of waiting ranks, and their lines. Ranks that are no culprits are victims.
void add_waiters(Finding& finding, const JobFacts& facts);

// The culprits among `members` that are doing what the first is, according to `key`.
template <typename Item, typename Key>
RankSet ranks_like_first(const std::vector<Item>& items, Key key) {
  RankSet ranks;
  for (const Item& item : items) {
    const Member* member = nullptr;
    if constexpr (std::is_pointer_v<Item>) {
      member = item;
    } else {
      member = item.member;
    }
    if (key(item) == key(items.front())) ranks.insert(member->rank);
  }
  return ranks;
}

// "while ranks 0-2 wait for it", or nothing when nobody does.
std::string while_others_wait(const JobFacts& facts, const RankSet& culprits);

// Quotes the exception that the rank is handling, or else the last that it printed and survived, if
// the rank that it is compared with printed no such one.
void add_exception(Finding& finding, const Member& member, const Member* other);

}  // namespace ddpdiag
