#include "analyzers/edit/routine.h"

#include <algorithm>
#include <unordered_map>

namespace ddpdiag {
namespace {

// A rank that runs a library's code at other lines may only be the root there, so of a library's
// frames the names count. Recorders differ in how many of c10d's own frames they keep.
std::string key_of(const Stack& site) {
  std::string key = place_key(site);
  for (const Frame& frame : site) {
    const bool is_c10d =
        frame.file.ends_with("/distributed_c10d.py") || frame.file.ends_with("/c10d_logger.py");
    if (!frame.native && !is_c10d) key += frame.function + ' ';
  }
  return key;
}

// PyTorch's recorder has a buffer for each backend, so one may have forgotten calls that came
// between those that another still holds. From this Call::order on, none is missing.
std::uint64_t complete_from(const Trace& trace) {
  if (trace.source == TraceSource::shim) return 0;
  std::map<std::string, std::pair<bool, std::uint64_t>> buffers;
  for (const Communicator& end : trace.communicators) {
    if (end.collectives.empty()) continue;
    auto& [has_lost, oldest] = buffers.try_emplace(end.backend, false, UINT64_MAX).first->second;
    has_lost |= end.collectives.size() < end.collective_count;
    oldest = std::min(oldest, end.collectives.front().order);
  }
  std::uint64_t from = 0;
  for (const auto& [backend, buffer] : buffers) {
    if (buffer.first) from = std::max(from, buffer.second);
  }
  return from;
}

}  // namespace

std::size_t Routine::index_of(const Call* call) const {
  const auto order = [](const Step& step) { return step.call->order; };
  return call == nullptr ? steps.size()
                         : std::ranges::lower_bound(steps, call->order, {}, order) - steps.begin();
}

PlaceId Routine::place_at(std::size_t at) const { return at < steps.size() ? steps[at].place : 0; }

std::uint64_t Routine::count(PlaceId place, std::size_t at) const {
  const auto lost = forgotten.find(place);
  return std::ranges::count(std::span{steps}.first(at), place, &Step::place) +
         (lost != forgotten.end() ? lost->second : 0);
}

std::uint64_t Routine::count_moves(PlaceId from, PlaceId to, std::size_t at) const {
  std::uint64_t moves = 0;
  for (std::size_t next = 1; next < at; ++next)
    moves += steps[next - 1].place == from && steps[next].place == to ? 1 : 0;
  return moves;
}

PlaceId Routine::place_after(PlaceId place, std::uint64_t earlier) const {
  std::uint64_t seen = count(place, 0);
  for (std::size_t at = 0; at < steps.size(); ++at) {
    if (steps[at].place == place && seen++ == earlier) return place_at(at + 1);
  }
  return 0;
}

std::span<const Step> Routine::usual_path(std::size_t at) const {
  const auto back = [&](std::size_t distance) { return steps[at - 1 - distance].place; };
  std::unordered_map<PlaceId, std::size_t> last_use;
  for (std::size_t distance = 0; distance < at; ++distance)
    last_use.try_emplace(back(distance), distance);
  // The match takes in the due call's last use. Or it ends there, against the start of the program
  // or a call that has not come again.
  const auto is_telling = [&](std::size_t period, std::size_t length) {
    const std::size_t since = last_use.at(back(period - 1));
    const std::size_t end = period + length;
    return length > since || end == at || (length == since && last_use.at(back(end)) == end);
  };
  // The Z algorithm, backwards: alike[n] is how many calls before `at` equal those before `at - n`.
  std::vector<std::size_t> alike(at + 1);
  std::size_t best = 0;
  std::size_t latest = 0;
  std::uint64_t matches = 0;
  for (std::size_t period = 1, from = 0, to = 0; period < at; ++period) {
    std::size_t& length = alike[period];
    if (period < to) length = std::min(to - period, alike[period - from]);
    while (period + length < at && back(length) == back(period + length)) ++length;
    if (period + length > to) std::tie(from, to) = std::pair{period, period + length};
    if (length > 0 && matches++ == 0) latest = period;
    if (length > alike[best] && is_telling(period, length)) best = period;
  }
  // Failing that, the last call may always have been followed by one and the same.
  if (best == 0 && latest != 0 && count_moves(back(0), back(latest - 1), at) == matches)
    best = latest;
  return std::span{steps}.subspan(at - best, best);
}

PlaceId Routines::place_of(const Stack& site, OpKind kind) {
  const auto [entry, is_new] = by_stack_.try_emplace({site.identity(), kind});
  if (is_new)
    entry->second = places_.try_emplace({key_of(site), kind}, places_.size() + 1).first->second;
  return entry->second;
}

PlaceId Routines::place_of(const RankClass& side) {
  return side.call != nullptr ? place_of(side.trace().site(side.call->site), side.call->op.kind)
                              : 0;
}

Routine Routines::read(const Trace& trace, const std::string& role) {
  std::vector<bool> is_own;
  for (const Stack& site : trace.sites)
    is_own.push_back(site.empty() || is_autograd_hook(site) || thread_role(site) == role);
  const std::uint64_t from = complete_from(trace);
  Routine routine;
  for (const Communicator& end : trace.communicators) {
    const bool has_lost = end.collectives.size() < end.collective_count;
    routine.is_whole &= !has_lost;
    routine.is_counted &= !has_lost || !end.site_counts.empty();
    for (const SiteCount& count : has_lost ? end.site_counts : SharedList<SiteCount>{})
      routine.forgotten[place_of(trace.site(count.site), count.kind)] += count.count;
    for (const auto* calls : {&end.collectives, &end.transfers}) {
      for (const Call& call : *calls) {
        const PlaceId place = place_of(trace.site(call.site), call.op.kind);
        if (has_lost && calls == &end.collectives && routine.forgotten[place] > 0)
          --routine.forgotten[place];
        const bool is_kept = call.order >= from || call.state != CallState::finished;
        if (is_kept && (call.site >= is_own.size() || is_own[call.site]))
          routine.steps.push_back(
              {&call, static_cast<std::size_t>(&end - trace.communicators.data()), place});
      }
    }
  }
  std::ranges::sort(routine.steps, {}, [](const Step& step) { return step.call->order; });
  return routine;
}

const Routine& Routines::of(const Member& member, const std::string& role) {
  const Trace& trace = member.trace();
  std::vector<const void*> lists{trace.sites.identity()};
  for (const Communicator& end : trace.communicators) {
    lists.insert(lists.end(), {end.collectives.identity(), end.transfers.identity(),
                               end.site_counts.identity()});
  }
  const auto [entry, is_new] = routines_.try_emplace({role, std::move(lists)});
  if (is_new) entry->second = read(trace, role);
  return entry->second;
}

}  // namespace ddpdiag
