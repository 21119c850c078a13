#include "analyzers/pace/schedule.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analyzers/pace/call_waits.h"
#include "analyzers/pace/lateness.h"
#include "analyzers/pace/steps.h"
#include "analyzers/pace/window.h"

namespace ddpdiag {
namespace {

// Writes one lane's events and pieces of work.
class LaneWriter {
 public:
  LaneWriter(Schedule& schedule, const WaitReader& reader, std::span<const TimedCall> calls)
      : schedule_{schedule}, reader_{reader}, calls_{calls}, lane_{schedule.lanes.back()} {}

  void write(const CallTimes& times) {
    std::vector<float>& work = schedule_.work.emplace_back().edit();
    work.reserve(calls_.size());
    lane_.durations.reserve(calls_.size());
    lane_.events.reserve(calls_.size() + times.waits.size());
    now_ = lane_.from = times.made_at.front();
    auto wait = times.waits.begin();
    for (std::uint32_t call = 0; call < calls_.size(); ++call) {
      const std::size_t first_event = lane_.events.size();
      for (; wait != times.waits.end() && wait->next_call == call; ++wait) add_wait(*wait);
      add_stream_order(call);
      add(Event::Kind::arrives, calls_[call].meeting, times.made_at[call]);
      lane_.durations.push_back(static_cast<float>(calls_[call].start->duration));
      work.push_back(turn_into_shares(std::span{lane_.events}.subspan(first_event)));
    }
    // No piece of work follows the last call.
    for (; wait != times.waits.end(); ++wait) {
      now_ = wait->begin;
      add_wait(*wait);
    }
    lane_.to = now_;
  }

 private:
  // Until its piece is complete, an event's share is in seconds.
  void add(Event::Kind kind, MeetingId meeting, Seconds time) {
    lane_.events.push_back({meeting, static_cast<float>(time - now_), kind});
    now_ = time;
  }

  static float turn_into_shares(std::span<Event> events) {
    float sum = 0;
    for (const Event& event : events) sum += event.share;
    if (sum > 0) {
      for (Event& event : events) event.share /= sum;
    } else {
      events.back().share = 1;
    }
    return sum;
  }

  // For the call, and those that were launched together with it.
  void wait_for_launch(Event::Kind kind, std::size_t last, Seconds time) {
    const std::uint32_t ticket = calls_[last].call->launch.ticket;
    for (std::size_t call = last;; --call) {
      add(kind, reader_.needs_peers(calls_[call]) ? calls_[call].meeting : no_meeting, time);
      if (call == 0 || ticket == 0 || calls_[call - 1].call->launch.ticket != ticket) return;
    }
  }

  void add_wait(const CallWait& wait) {
    wait_for_launch(Event::Kind::waits, wait.call, wait.begin);
    now_ = wait.end;
  }

  // A launch follows the one before it on its stream, and the one that its stream waits for.
  void add_stream_order(std::size_t call) {
    constexpr std::size_t farthest = 64;
    const Launch& launch = calls_[call].call->launch;
    if (launch.ticket == 0) return;
    bool seeks_stream = true;
    bool seeks_other = launch.after != 0;
    for (std::size_t back = 1; back <= std::min(call, farthest); ++back) {
      const Launch& earlier = calls_[call - back].call->launch;
      if (earlier.ticket == launch.ticket || !(seeks_stream || seeks_other)) return;
      const bool shares_stream =
          seeks_stream && earlier.ticket != 0 && earlier.stream == launch.stream;
      const bool is_awaited = seeks_other && earlier.ticket == launch.after;
      if (shares_stream || is_awaited) wait_for_launch(Event::Kind::gpu_waits, call - back, now_);
      seeks_stream &= !shares_stream;
      seeks_other &= !is_awaited;
    }
  }

  Schedule& schedule_;
  const WaitReader& reader_;
  std::span<const TimedCall> calls_;
  Lane& lane_;
  Seconds now_ = 0;
};

std::vector<Role::Piece> pieces_of(const Job& job, const Member& member,
                                   std::span<const TimedCall> calls,
                                   const SharedList<float>& work) {
  constexpr float batching = 0.01F;  // Of the work before a batch: the most between its calls.
  std::vector<Role::Piece> pieces(calls.size());
  Heading next = Heading::none;
  for (std::size_t index = calls.size(); index-- > 0;) {
    const Call& call = *calls[index].call;
    const bool sends_at_once = (next == Heading::send_up || next == Heading::send_down) &&
                               work[index + 1] < batching * work[index];
    const bool is_up = job.groups[calls[index].group].rank_at(call.op.peer) > member.rank;
    if (call.op.kind == OpKind::send) next = is_up ? Heading::send_up : Heading::send_down;
    if (call.op.kind == OpKind::recv && !sends_at_once)
      next = is_up ? Heading::recv_up : Heading::recv_down;
    pieces[index] = {call.site, next};
  }
  return pieces;
}

// By the shim's count of steps, or else by the calls that recur.
double steps_in(const Trace& trace, std::span<const TimedCall> calls) {
  const auto made = static_cast<double>(calls.back().call->order - calls.front().call->order + 1);
  const std::span<const PaceMark> marks = while_stepping(trace.marks);
  if (marks.size() > 1 && marks.back().steps > marks.front().steps &&
      marks.back().calls > marks.front().calls) {
    return made * static_cast<double>(marks.back().steps - marks.front().steps) /
           static_cast<double>(marks.back().calls - marks.front().calls);
  }
  return made / calls_per_step(trace).value_or(1);
}

void add_rounds(Schedule& schedule, double steps) {
  for (const Lane& lane : schedule.lanes)
    schedule.observed = std::max(schedule.observed, lane.to - lane.from);
  const double count = std::max(std::round(steps), 1.0);
  schedule.rounds.assign(static_cast<std::size_t>(count), schedule.observed / count);
}

// What a rank's calls were timed by. Nothing if they have no times.
std::optional<Basis> basis_of_calls(const Job& job, const Trace& trace) {
  if (trace.source == TraceSource::shim)
    return trace.marks.size() > 1 ? std::optional{basis_of_marks(job)} : std::nullopt;
  const auto timed =
      std::ranges::count_if(trace.starts, [](const CallStart& one) { return one.duration > 0; });
  if (2 * timed <= std::ssize(trace.starts)) return std::nullopt;
  return trace.has_gpu_times ? Basis::gpu_times : Basis::call_times;
}

}  // namespace

std::optional<Schedule> schedule_of_calls(const Job& job, const TiedRanks& ranks, Seconds from) {
  // Waits in launches and at the store belong to no call. They pass for work while all ranks have
  // about as many.
  constexpr double most_unequal_waits = 0.05;
  const std::optional<Basis> basis = basis_of_calls(job, ranks.front()->member->trace());
  if (!basis) return std::nullopt;
  const Meetings meetings = find_meetings(job, ranks);
  const std::vector<int> stages = stages_of(job, ranks);
  const auto windows = windows_of(job, ranks, meetings, stages, from);
  if (!windows) return std::nullopt;

  Schedule schedule{.basis = *basis, .has_calls = true};
  const WaitReader reader{job, meetings, *basis};
  for (MeetingId meeting = 0; meeting < meetings.count(); ++meeting) {
    schedule.meetings.push_back({static_cast<std::uint32_t>(meetings.parties_of(meeting).size()),
                                 static_cast<float>(reader.longest_transfer(meeting, ranks))});
  }
  std::vector<double> other_waits;
  double steps = INFINITY;
  for (std::size_t lane = 0; lane < ranks.size(); ++lane) {
    const Window& window = (*windows)[lane];
    const Member& member = *ranks[lane]->member;
    const auto calls = std::span{meetings.calls[lane]}.first(window.end).subspan(window.first);
    const CallTimes times = reader.read(member, calls);
    if (contradicts_samples(member, times)) return std::nullopt;
    other_waits.push_back(share_of_other_waits(member, *basis, times));
    const auto role = static_cast<std::size_t>(window.role);
    schedule.lanes.push_back({ranks[lane], role});
    LaneWriter{schedule, reader, calls}.write(times);
    if (role == schedule.roles.size()) {
      schedule.roles.push_back(
          {{}, pieces_of(job, member, calls, schedule.work.back()), stages[lane]});
      steps = std::min({steps, static_cast<double>(calls.size()), steps_in(member.trace(), calls)});
    }
    schedule.roles[role].lanes.push_back(lane);
  }
  add_rounds(schedule, steps);
  if (schedule.rounds.size() <= fewest_late_stretches || !(schedule.observed < 1e9) ||
      std::ranges::max(other_waits) - std::ranges::min(other_waits) > most_unequal_waits)
    return std::nullopt;
  return schedule;
}

Schedule schedule_of_sums(const Job& job, const TiedRanks& ranks, Seconds from) {
  Schedule schedule{.basis = ranks.front()->basis, .meetings = std::vector<Schedule::Meeting>(1)};
  const std::vector<Stretch> stretches = stretches_without_pauses(ranks, from);
  for (const Stretch& stretch : stretches) {
    schedule.rounds.push_back(stretch.length);
    schedule.observed += stretch.length;
  }
  const std::vector<int> stages = stages_of(job, ranks);
  std::map<int, std::size_t> roles;  // By stage.
  for (std::size_t lane = 0; lane < ranks.size(); ++lane) {
    const WaitHistory& rank = *ranks[lane];
    const auto [role, is_new] = roles.try_emplace(stages[lane], roles.size());
    if (is_new)
      schedule.roles.push_back({{}, std::vector<Role::Piece>(stretches.size()), stages[lane]});
    schedule.roles[role->second].lanes.push_back(lane);
    // Samples may be later than the last step, while it is still under way.
    const bool goes_on = !rank.member->is_gone() && rank.time_scale == 1;
    schedule.lanes.push_back({&rank, role->second, rank.origin + from * rank.time_scale,
                              goes_on ? INFINITY : rank.origin + rank.span() * rank.time_scale,
                              std::vector<Event>(stretches.size(), {.share = 1}),
                              std::vector<float>(stretches.size())});
    std::vector<float>& work = schedule.work.emplace_back().edit();
    for (const Stretch& one : stretches) {
      const Seconds waited = rank.at(one.from + one.length).waited - rank.at(one.from).waited;
      work.push_back(static_cast<float>(std::clamp(one.length - waited, 0.0, one.length)));
    }
  }
  return schedule;
}

}  // namespace ddpdiag
