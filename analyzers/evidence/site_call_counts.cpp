#include "analyzers/evidence/site_call_counts.h"

#include <algorithm>

#include "analyzers/libraries/call_site.h"

namespace ddpdiag {

SiteCallCounts::Place SiteCallCounts::place_of(const Stack& site, OpKind kind) {
  const auto [entry, is_new] = by_stack_.try_emplace({site.identity(), kind});
  if (const std::string key = is_new ? place_key(site) : ""; !key.empty())
    entry->second = places_.try_emplace({key, kind}, places_.size() + 1).first->second;
  return entry->second;
}

const SiteCallCounts::History& SiteCallCounts::history_of(const Trace& trace) {
  std::vector<const void*> lists{trace.sites.identity()};
  for (const Communicator& one : trace.communicators)
    lists.insert(lists.end(), {one.collectives.identity(), one.transfers.identity(),
                               one.site_counts.identity()});
  const auto [entry, is_new] = histories_.try_emplace(std::move(lists));
  History& history = entry->second;
  if (!is_new) return history;
  for (const Communicator& one : trace.communicators) {
    const bool all_kept = one.collectives.size() >= one.collective_count;
    history.is_counted &= all_kept || !one.site_counts.empty();
    for (const SiteCount& count : all_kept ? SharedList<SiteCount>{} : one.site_counts)
      history.forgotten[place_of(trace.site(count.site), count.kind)] += count.count;
    for (const auto* calls : {&one.collectives, &one.transfers}) {
      for (const Call& call : *calls) {
        const Place place = place_of(trace.site(call.site), call.op.kind);
        history.calls.emplace_back(call.order, place);
        if (calls == &one.transfers) continue;
        history.collectives[place].push_back(call.order);
        if (!all_kept && history.forgotten[place]-- == 0) history.is_counted = false;
      }
    }
  }
  std::ranges::sort(history.calls);
  for (auto& [place, orders] : history.collectives) std::ranges::sort(orders);
  return history;
}

std::optional<std::uint64_t> SiteCallCounts::before(const Trace& trace, const RankClass& like,
                                                    std::uint64_t order) {
  const Place place = place_of(like.site(), like.call->op.kind);
  const History& history = history_of(trace);
  if (place == 0 || !history.is_counted) return std::nullopt;
  std::uint64_t count = history.forgotten.contains(place) ? history.forgotten.at(place) : 0;
  if (const auto kept = history.collectives.find(place); kept != history.collectives.end())
    count += std::ranges::lower_bound(kept->second, order) - kept->second.begin();
  return count;
}

std::optional<std::uint64_t> SiteCallCounts::order_of(const Trace& trace, const RankClass& like,
                                                      std::uint64_t earlier) {
  const auto forgotten = before(trace, like, 0);
  if (!forgotten || earlier < *forgotten || before(trace, like, UINT64_MAX) <= earlier)
    return std::nullopt;
  return history_of(trace).collectives.at(
      place_of(like.site(), like.call->op.kind))[earlier - *forgotten];
}

Routine SiteCallCounts::routine_of(const RankClass& side) {
  const History& history = history_of(side.trace());
  const auto [entry, is_new] = routines_.try_emplace({&history, side.call->order});
  const auto own = std::ranges::lower_bound(history.calls, std::pair{side.call->order, 0});
  if (!is_new || own == history.calls.begin() || own == history.calls.end()) return entry->second;
  const Place previous = std::prev(own)->second;
  for (auto call = history.calls.begin(); previous != 0 && own->second != 0 && call + 1 != own;
       ++call) {
    if (call->second != previous) continue;
    if (std::next(call)->second == own->second) return entry->second = Routine::kept;
    entry->second = Routine::broken;
  }
  return entry->second;
}

bool SiteCallCounts::repeats(const RankClass& side) {
  const auto& calls = history_of(side.trace()).calls;
  const auto own = std::ranges::lower_bound(calls, std::pair{side.call->order, 0});
  return own != calls.begin() && own != calls.end() && std::prev(own)->second == own->second;
}

}  // namespace ddpdiag
