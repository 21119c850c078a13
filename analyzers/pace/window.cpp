#include "analyzers/pace/window.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analyzers/pace/steps.h"

namespace ddpdiag {
namespace {

// The longest run of calls that all have their meetings.
Window longest_run(const std::vector<TimedCall>& calls, Seconds from, Seconds to) {
  Window longest;
  Window run;
  for (const TimedCall& one : calls) {
    ++run.end;
    if (one.meeting == no_meeting || !(one.start->time >= from && one.start->time <= to))
      run.first = run.end;
    if (run.end - run.first > longest.end - longest.first) longest = run;
  }
  return longest;
}

Window first_window(const WaitHistory& rank, const std::vector<TimedCall>& calls, Seconds from) {
  constexpr Seconds latest = 1e12;  // Bundles and dumps are untrusted.
  const Seconds earliest = from > 0 ? rank.origin + from * rank.time_scale : -latest;
  if (const auto marks = while_stepping(rank.member->trace().marks); !marks.empty())
    return longest_run(calls, std::max(earliest, marks.front().time),
                       std::min(latest, marks.back().time));
  // Nothing marks the end of start-up, in which ranks make other calls and connect.
  constexpr std::ptrdiff_t most_at_start = 32;
  Window window = longest_run(calls, earliest, latest);
  window.first += std::min((window.end - window.first) / 16, most_at_start);
  return window;
}

class WindowCutter {
 public:
  WindowCutter(const Job& job, const Meetings& meetings, std::vector<Window> windows)
      : job_{job},
        meetings_{meetings},
        windows_{std::move(windows)},
        is_left_out_(meetings.count()) {
    for (const std::vector<TimedCall>& calls : meetings.calls)
      settled_.push_back({0, std::ssize(calls)});
  }

  // A call that is left out takes the rest of its meeting along. False if nothing remains.
  bool settle() {
    constexpr int most_sweeps = 2048;
    for (int sweep = 0; sweep < most_sweeps; ++sweep) {
      if (role_count_ > 0) narrow_to_roles();
      bool has_changed = false;
      for (std::size_t rank = 0; rank < windows_.size(); ++rank) {
        if (windows_[rank].first >= windows_[rank].end) return false;
        has_changed |= leave_out_meetings(rank);
      }
      if (!has_changed) return true;
    }
    return false;
  }

  // Ranks of one role share a collective, from which their calls can be compared one by one.
  void find_roles(const std::vector<int>& stages) {
    const std::vector<std::vector<Party>> probes = probes_by_rank();
    std::vector<int> tried_for(meetings_.count(), -1);
    for (std::size_t first = 0; first < windows_.size(); ++first) {
      if (windows_[first].role >= 0) continue;
      const int role = windows_[first].role = role_count_++;
      for (std::vector<std::size_t> open{first}; !open.empty();) {
        const std::size_t rank = open.back();
        open.pop_back();
        for (const Party& own : probes[rank]) {
          const MeetingId meeting = meetings_.call_of(own).meeting;
          if (std::exchange(tried_for[meeting], role) == role) continue;
          for (const Party& other : meetings_.parties_of(meeting)) {
            if (stages[other.rank] == stages[rank] && join_if_alike(own, other))
              open.push_back(other.rank);
          }
        }
      }
    }
  }

  // Where every role repeats itself exactly, all keep the same number of whole steps.
  void keep_whole_steps(const TiedRanks& ranks) {
    std::vector<std::ptrdiff_t> periods;  // By role.
    std::ptrdiff_t steps = PTRDIFF_MAX;
    for (std::size_t rank = 0; rank < windows_.size(); ++rank) {
      const Window& own = windows_[rank];
      if (own.role < std::ssize(periods)) continue;
      const auto period = periods.emplace_back(
          std::lround(calls_per_step(ranks[rank]->member->trace()).value_or(1)));
      for (std::ptrdiff_t index = own.first + period; index < own.end; ++index) {
        if (!are_alike(meetings_.calls[rank][index], meetings_.calls[rank][index - period])) return;
      }
      const std::ptrdiff_t own_steps = (own.end - own.first) / period;
      if (rank > 0 && std::abs(own_steps - steps) > 1) return;
      steps = std::min(steps, own_steps);
    }
    for (Window& own : windows_) own.first = own.end - steps * periods[own.role];
  }

  std::vector<Window> windows() && { return std::move(windows_); }

 private:
  bool leave_out_meetings(std::size_t rank) {
    const std::vector<TimedCall>& calls = meetings_.calls[rank];
    const Window own = windows_[rank];
    Window& settled = settled_[rank];
    const bool changes = settled.first < own.first || settled.end > own.end;
    for (; settled.first < own.first; ++settled.first) {
      for (const Party& party : newly_left_out(calls[settled.first].meeting)) {
        Window& other = windows_[party.rank];
        other.first = std::max<std::ptrdiff_t>(other.first, party.call + 1);
      }
    }
    for (; settled.end > own.end; --settled.end) {
      for (const Party& party : newly_left_out(calls[settled.end - 1].meeting)) {
        Window& other = windows_[party.rank];
        other.end = std::min<std::ptrdiff_t>(other.end, party.call);
      }
    }
    return changes;
  }

  std::span<const Party> newly_left_out(MeetingId meeting) {
    if (is_left_out_[meeting]) return {};
    is_left_out_[meeting] = true;
    return meetings_.parties_of(meeting);
  }

  void narrow_to_roles() {
    std::vector<Window> common(role_count_, {PTRDIFF_MIN, PTRDIFF_MAX});
    for (const Window& own : windows_) {
      common[own.role].first = std::max(common[own.role].first, own.first + own.shift);
      common[own.role].end = std::min(common[own.role].end, own.end + own.shift);
    }
    for (Window& own : windows_) {
      own.first = common[own.role].first - own.shift;
      own.end = common[own.role].end - own.shift;
    }
  }

  // Each rank's part in one collective of each of its groups.
  [[nodiscard]] std::vector<std::vector<Party>> probes_by_rank() const {
    std::vector<std::vector<Party>> probes(windows_.size());
    std::vector<bool> has_probe(job_.groups.size());
    for (std::size_t rank = 0; rank < windows_.size(); ++rank) {
      for (std::ptrdiff_t index = windows_[rank].first; index < windows_[rank].end; ++index) {
        const TimedCall& one = meetings_.calls[rank][index];
        if (has_probe[one.group] || is_transfer(one.call->op.kind)) continue;
        has_probe[one.group] = true;
        for (const Party& party : meetings_.parties_of(one.meeting))
          probes[party.rank].push_back(party);
      }
    }
    return probes;
  }

  // The sends and receives of a batch come in any order.
  [[nodiscard]] bool are_alike(const TimedCall& one, const TimedCall& other) const {
    const OpKind kind = one.call->op.kind;
    return (is_transfer(kind) ? is_transfer(other.call->op.kind) : kind == other.call->op.kind) &&
           job_.groups[one.group].size == job_.groups[other.group].size;
  }

  bool join_if_alike(const Party& member, const Party& newcomer) {
    const Window& own = windows_[member.rank];
    Window& other = windows_[newcomer.rank];
    if (other.role >= 0) return false;
    const std::ptrdiff_t shift = std::ptrdiff_t{member.call} - newcomer.call;
    const std::ptrdiff_t first = std::max(own.first, other.first + shift);
    const std::ptrdiff_t end = std::min(own.end, other.end + shift);
    if (4 * (end - first) < 3 * std::max(own.end - own.first, other.end - other.first))
      return false;
    const std::vector<TimedCall>& calls = meetings_.calls[member.rank];
    const std::vector<TimedCall>& theirs = meetings_.calls[newcomer.rank];
    for (std::ptrdiff_t index = first; index < end; ++index) {
      if (!are_alike(calls[index], theirs[index - shift])) return false;
    }
    other.role = own.role;
    other.shift = own.shift + shift;
    return true;
  }

  const Job& job_;
  const Meetings& meetings_;
  std::vector<Window> windows_;
  std::vector<Window> settled_;  // The meetings of all calls outside these have been left out.
  std::vector<bool> is_left_out_;
  int role_count_ = 0;
};

}  // namespace

std::optional<std::vector<Window>> windows_of(const Job& job, const TiedRanks& ranks,
                                              const Meetings& meetings,
                                              const std::vector<int>& stages, Seconds from) {
  std::vector<Window> windows;
  windows.reserve(ranks.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank)
    windows.push_back(first_window(*ranks[rank], meetings.calls[rank], from));
  WindowCutter cutter{job, meetings, std::move(windows)};
  if (!cutter.settle()) return std::nullopt;
  cutter.find_roles(stages);
  if (!cutter.settle()) return std::nullopt;
  cutter.keep_whole_steps(ranks);
  if (!cutter.settle()) return std::nullopt;
  return std::move(cutter).windows();
}

}  // namespace ddpdiag
