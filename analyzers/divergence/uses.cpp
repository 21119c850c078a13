#include "analyzers/divergence/uses.h"

#include <algorithm>

#include "analyzers/program/origin.h"

namespace ddpdiag {

std::uint64_t Uses::before(std::uint64_t order) const {
  return forgotten + (std::ranges::lower_bound(orders, order) - orders.begin());
}

std::optional<Uses> uses_of(const Trace& trace, const Side& like) {
  const std::string place = place_key(like.site());
  if (place.empty()) return std::nullopt;
  std::vector<bool> is_there;
  for (const Stack& site : trace.sites) is_there.push_back(place_key(site) == place);
  const auto matches = [&](SiteId site, OpKind kind) {
    return kind == like.call->op.kind && site < is_there.size() && is_there[site];
  };

  Uses uses;
  std::uint64_t total = 0;
  for (const Communicator& communicator : trace.communicators) {
    const bool all_kept = communicator.collectives.size() >= communicator.collective_count;
    if (!all_kept && communicator.site_counts.empty()) return std::nullopt;
    for (const Call& call : communicator.collectives) {
      if (!matches(call.site, call.op.kind)) continue;
      uses.orders.push_back(call.order);
      total += all_kept ? 1 : 0;
    }
    for (const SiteCount& count : communicator.site_counts) {
      if (!all_kept && matches(count.site, count.kind)) total += count.count;
    }
  }
  if (total < uses.orders.size()) return std::nullopt;
  uses.forgotten = total - uses.orders.size();
  std::ranges::sort(uses.orders);
  return uses;
}

}  // namespace ddpdiag
