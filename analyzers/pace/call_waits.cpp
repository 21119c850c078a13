#include "analyzers/pace/call_waits.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/pace/samples.h"
#include "analyzers/pace/steps.h"

namespace ddpdiag {
namespace {

// Bundles and rings are untrusted.
Seconds sound_length(Seconds length) { return length > 0 && length < 1e9 ? length : 0; }

// The host only queues a kernel, which begins when the one before has ended. The transfers of a
// batch are one kernel, and so have one duration.
std::vector<Seconds> times_made(std::span<const TimedCall> calls, bool has_gpu_times) {
  std::vector<Seconds> times;
  times.reserve(calls.size());
  for (const TimedCall& one : calls) {
    Seconds time = std::max(one.start->time, times.empty() ? one.start->time : times.back());
    if (has_gpu_times && !times.empty()) {
      const TimedCall& last = (&one)[-1];
      const bool is_batched = is_transfer(one.call->op.kind) && is_transfer(last.call->op.kind) &&
                              one.start->duration == last.start->duration &&
                              one.start->time < last.start->time + last.start->duration;
      time = is_batched ? times.back()
                        : std::max(time, times.back() + sound_length(last.start->duration));
    }
    times.push_back(time);
  }
  return times;
}

Seconds gap_after(std::span<const TimedCall> calls, std::size_t index) {
  return sound_length(calls[index + 1].start->time - calls[index].start->time);
}

// For each call: whether DDP's reducer made it.
std::vector<bool> find_buckets(const Trace& trace, std::span<const TimedCall> calls) {
  std::map<std::pair<SiteId, OpKind>, bool> known;
  std::vector<bool> buckets;
  for (const TimedCall& one : calls) {
    const auto [entry, is_new] = known.try_emplace({one.call->site, one.call->op.kind});
    if (is_new) {
      entry->second = phase_of(trace, *one.call) == Phase::backward &&
                      operation_on_stack(trace.site(one.call->site)) == OpKind::unknown;
    }
    buckets.push_back(entry->second);
  }
  return buckets;
}

// Gloo's thread wakes the caller before it notes the end, and may then lack a core for a while.
// Where a site's calls often end before the next call is made, all of them do.
void end_before_next_call(std::vector<Seconds>& waits, const std::vector<bool>& is_bucket,
                          std::span<const TimedCall> calls) {
  std::map<SiteId, int> votes;
  for (std::size_t index = 0; index + 1 < calls.size(); ++index)
    votes[calls[index].call->site] += waits[index] <= gap_after(calls, index) ? 3 : -1;
  for (std::size_t index = 0; index + 1 < calls.size(); ++index) {
    if (votes[calls[index].call->site] > 0 && !is_bucket[index])
      waits[index] = std::min(waits[index], gap_after(calls, index));
  }
}

// DDP computes on while a bucket is reduced, and waits only after the last one of a step. The
// longest time without a call, which holds the next forward, follows that one.
void overlap_buckets(std::vector<Seconds>& waits, const std::vector<bool>& is_bucket,
                     const Trace& trace, std::span<const TimedCall> calls) {
  const auto reach = static_cast<std::size_t>(std::lround(calls_per_step(trace).value_or(1)) / 2);
  for (std::size_t index = 0; index + 1 < calls.size(); ++index) {
    const std::size_t end = std::min(index + reach + 1, calls.size() - 1);
    std::size_t other = index - std::min(index, reach);
    while (other < end && gap_after(calls, other) <= gap_after(calls, index)) ++other;
    if (other < end && is_bucket[index] && is_bucket[index + 1]) waits[index] = -1;
  }
}

}  // namespace

WaitReader::WaitReader(const Job& job, const Meetings& meetings, Basis basis)
    : meetings_{meetings}, basis_{basis}, overlaps_(meetings.count(), -1) {
  for (const Group& group : job.groups) is_on_gpu_.push_back(group.backend == "nccl");
  for (const std::vector<TimedCall>& calls : meetings.calls) {
    for (const TimedCall& one : calls) {
      if (is_on_gpu(one) || !(one.start->waited > 0)) continue;
      const auto overlap =
          static_cast<float>(sound_length(one.start->duration - one.start->waited));
      overlaps_[one.meeting] = std::max(overlaps_[one.meeting], overlap);
    }
  }
}

bool WaitReader::needs_peers(const TimedCall& one) const {
  if (one.call->op.kind != OpKind::send || !is_on_gpu(one)) return true;
  return std::ranges::any_of(meetings_.parties_of(one.meeting), [&](const Party& party) {
    return one.start->duration > 2 * meetings_.call_of(party).start->duration;
  });
}

// The end of a call on a GPU, or of Gloo's transfer, is seen only when the program asks. A slow
// transfer then looks like a late rank that asks late, unless the ranks share a clock.
Seconds WaitReader::longest_transfer(MeetingId meeting, const TiedRanks& ranks) const {
  const std::span<const Party> parties = meetings_.parties_of(meeting);
  Seconds shortest = INFINITY;
  Seconds longest_wait = 0;
  Seconds last_made = -INFINITY;
  Seconds first_ended = INFINITY;
  bool share_clock = true;
  for (const Party& party : parties) {
    const TimedCall& one = meetings_.call_of(party);
    const CallStart& start = *one.start;
    const bool is_seen_late =
        basis_ < Basis::call_times && (is_on_gpu(one) || is_transfer(one.call->op.kind));
    shortest = std::min(shortest, is_seen_late ? start.waited : start.duration);
    longest_wait = std::max(longest_wait, start.waited);
    last_made = std::max(last_made, start.time);
    if (start.duration > 0) first_ended = std::min(first_ended, start.time + start.duration);
    share_clock &= ranks[party.rank]->member->snapshot == ranks[parties[0].rank]->member->snapshot;
  }
  const Seconds by_clock = share_clock ? std::min(first_ended - last_made, longest_wait) : 0;
  return sound_length(std::max(shortest, by_clock));
}

// The shim does not see a rank wait by polling, or for a future. Such a rank is taken to wait from
// where its peers do.
Seconds WaitReader::measured_wait(const TimedCall& one) const {
  if (one.start->waited > 0) return sound_length(one.start->waited);
  const Seconds overlap = overlaps_[one.meeting];
  if (overlap >= 0 && one.start->duration > overlap) return one.start->duration - overlap;
  return is_transfer(one.call->op.kind) && !is_on_gpu(one) ? 0 : -1;
}

// Negative for a call that the program does not wait for.
std::vector<Seconds> WaitReader::wait_lengths(const Member& member,
                                              std::span<const TimedCall> calls) const {
  std::vector<Seconds> waits;
  waits.reserve(calls.size());
  for (const TimedCall& one : calls) {
    if (basis_ < Basis::call_times) {
      waits.push_back(measured_wait(one));
    } else {
      waits.push_back(needs_peers(one) ? sound_length(one.start->duration) : -1);
    }
  }
  if (basis_ == Basis::call_times) {
    const std::vector<bool> is_bucket = find_buckets(member.trace(), calls);
    end_before_next_call(waits, is_bucket, calls);
    overlap_buckets(waits, is_bucket, member.trace(), calls);
  }
  return waits;
}

CallTimes WaitReader::read(const Member& member, std::span<const TimedCall> calls) const {
  constexpr Seconds rounding = 2e-6;
  CallTimes times{times_made(calls, basis_ == Basis::gpu_times)};
  const std::vector<Seconds>& made_at = times.made_at;
  const std::vector<Seconds> lengths = wait_lengths(member, calls);
  for (std::uint32_t call = 0; call < calls.size(); ++call) {
    if (lengths[call] < 0) continue;
    const bool is_measured = basis_ < Basis::call_times;
    const Seconds end =
        made_at[call] + (is_measured ? sound_length(calls[call].start->duration) : lengths[call]);
    times.waits.push_back({end - lengths[call], end, call});
  }
  if (!std::ranges::is_sorted(times.waits, {}, &CallWait::end))
    std::ranges::stable_sort(times.waits, {}, &CallWait::end);
  Seconds now = made_at.front();
  std::uint32_t next = 0;
  for (CallWait& wait : times.waits) {
    while (next < calls.size() && (next <= wait.call || made_at[next] < wait.end - rounding))
      now = std::max(now, made_at[next++]);
    wait.next_call = next;
    const Seconds limit = next < calls.size() ? made_at[next] : INFINITY;
    wait.begin = std::min(std::max(wait.begin, now), limit);
    // A host that waits for its GPU also waits for the kernels after the call.
    if (basis_ < Basis::call_times && is_on_gpu(calls[wait.call]))
      wait.end = wait.begin + lengths[wait.call];
    now = wait.end = std::clamp(wait.end, wait.begin, limit);
  }
  return times;
}

bool contradicts_samples(const Member& member, const CallTimes& times) {
  const Profile* profile = profile_of(member);
  if (profile == nullptr) return false;
  const WaitTest is_waiting{member};
  double all = 0;
  double differing = 0;
  for (const StackSample& sample : profile->samples) {
    if (sample.time < times.made_at.front() || sample.time > times.made_at.back()) continue;
    ++all;
    const auto wait = std::ranges::lower_bound(times.waits, sample.time, {}, &CallWait::end);
    const bool in_wait = wait != times.waits.end() && wait->begin <= sample.time;
    if (sample.state == SampleState::waiting || in_wait == is_waiting(sample)) continue;
    // A single sample may be taken a moment after its time, which errs both ways.
    differing += in_wait ? -1 : 1;
  }
  // Stacks do not show every wait, so they cannot refute one that was measured.
  const bool is_measured = member.trace().source == TraceSource::shim;
  return (is_measured ? differing : std::abs(differing)) > most_untimed_share * all;
}

double share_of_other_waits(const Member& member, Basis basis, const CallTimes& times) {
  const Trace& trace = member.trace();
  const auto first =
      std::ranges::lower_bound(trace.marks, times.made_at.front(), {}, &PaceMark::time);
  const auto end =
      std::ranges::upper_bound(first, trace.marks.end(), times.made_at.back(), {}, &PaceMark::time);
  if (end - first < 2) return 0;
  const PaceMark& last = end[-1];
  Seconds other = waited_until(last, basis) - waited_until(*first, basis);
  for (const CallStart& start : trace.starts) {
    const Seconds ended = start.time + start.duration;
    if (ended > first->time + 1e-6 && ended <= last.time + 1e-6) other -= start.waited;
  }
  return other / (last.time - first->time);
}

}  // namespace ddpdiag
