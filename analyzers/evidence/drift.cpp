#include "analyzers/evidence/drift.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "analyzers/libraries/call_site.h"

namespace ddpdiag {
namespace {

struct Tally {
  const Stack* site = nullptr;
  std::int64_t count = 0;
  std::uint64_t first_seq = UINT64_MAX;
  std::uint64_t last_seq = 0;
};

using Key = std::pair<std::string, OpKind>;
using Tallies = std::map<Key, Tally>;

Key key_of(const RankClass& side) {
  return {place_key(side.trace().site(side.call->site)), side.call->op.kind};
}

// Counts the collectives from `from` up to, but without, `before`. With the shim's counts `from`
// is 1.
Tallies tally(const GroupEndpoint& end, std::uint64_t from, std::uint64_t before) {
  const Communicator& communicator = *end.communicator;
  std::map<std::pair<SiteId, OpKind>, Tally> by_site;
  for (const SiteCount& count : communicator.site_counts) {
    by_site[{count.site, count.kind}] = {nullptr, static_cast<std::int64_t>(count.count),
                                         count.first_seq, count.last_seq};
  }
  const bool counted = !communicator.site_counts.empty();
  for (const Call& call : communicator.collectives) {
    if (counted ? call.seq < before : call.seq < from || call.seq >= before) continue;
    Tally& one = by_site[{call.site, call.op.kind}];
    one.count += counted ? -1 : 1;
    one.first_seq = std::min(one.first_seq, call.seq);
    one.last_seq = std::max(one.last_seq, call.seq);
  }
  Tallies tallies;
  for (const auto& [id, one] : by_site) {
    const Stack& site = end.member->trace().site(id.first);
    if (one.count <= 0) continue;
    Tally& sum = tallies[{place_key(site), id.second}];
    sum = {&site, sum.count + one.count, std::min(sum.first_seq, one.first_seq),
           std::max(sum.last_seq, one.last_seq)};
  }
  return tallies;
}

std::int64_t count_of(const Tallies& tallies, const Key& key) {
  const auto found = tallies.find(key);
  return found == tallies.end() ? 0 : found->second.count;
}

// The extra calls of `side`, if it is behind the other at the site that it is calling from.
std::optional<Drift> drift_of(const RankClass& side, const RankClass& other) {
  if (side.call == nullptr || is_transfer(side.call->op.kind)) return std::nullopt;
  const GroupEndpoint* their_end = side.group->end_of(other.member->rank);
  if (their_end == nullptr) return std::nullopt;
  std::uint64_t from = 1;
  for (const GroupEndpoint* end : {side.end, their_end}) {
    const auto& calls = end->communicator->collectives;
    if (!calls.empty()) from = std::max(from, calls.front().seq);
  }
  // A rank that has yet to make earlier calls is only late.
  if (their_end->communicator->collective_count + 1 < side.call->seq) return std::nullopt;
  const Tallies own = tally(*side.end, from, side.call->seq);
  const Tallies others = tally(*their_end, from, side.call->seq);
  const Key current = key_of(side);
  if (current.first.empty() || count_of(own, current) >= count_of(others, current))
    return std::nullopt;
  std::optional<Drift> best;
  std::tuple<bool, bool, std::uint64_t> best_score;
  for (const auto& [key, one] : own) {
    const std::int64_t theirs = count_of(others, key);
    if (one.count <= theirs || key.first.empty() || is_join_shadow(*one.site)) continue;
    // Two lines that pair up for good reason are a surplus too, but usually an old one.
    const std::tuple score{key.second == current.second, theirs == 0, one.last_seq};
    if (best && score <= best_score) continue;
    best = {&side, one.site, key.second, static_cast<std::uint64_t>(one.count - theirs),
            theirs == 0 ? one.first_seq : 0};
    best_score = score;
  }
  return best;
}

}  // namespace

std::uint64_t earlier_calls(const RankClass& side, const RankClass& like) {
  const GroupEndpoint* end = like.group->end_of(side.member->rank);
  if (end == nullptr || like.call == nullptr) return 0;
  return is_transfer(like.call->op.kind) ? 0
                                         : count_of(tally(*end, 1, like.call->seq), key_of(like));
}

bool is_on_schedule(const RankClass& side) {
  const std::string place = place_key(side.site());
  std::uint32_t step = 0;
  std::uint32_t period = 0;
  for (const Call& call : side.end->communicator->collectives) {
    if (call.seq >= side.call->seq) break;
    if (call.model != 0) {
      step = call.step;
    } else if (call.op.kind == side.call->op.kind &&
               place_key(side.trace().site(call.site)) == place) {
      period = std::gcd(period, step);
    }
  }
  return period > 1 && step % period == 0;
}

std::optional<Drift> find_drift(const Divergence& divergence) {
  const auto odd_drift = drift_of(divergence.odd(), divergence.usual());
  const auto usual_drift = drift_of(divergence.usual(), divergence.odd());
  if (odd_drift && usual_drift) return std::nullopt;
  return odd_drift ? odd_drift : usual_drift;
}

}  // namespace ddpdiag
