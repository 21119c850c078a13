#include "tool/collect/ring/ring_damage.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "inject/shared/ring_checks.h"

namespace ddpdiag {
namespace {

bool disagrees(ring::Check stored, ring::Check actual) { return stored != 0 && stored != actual; }

// A thread takes a group's slot before it counts the group, and others may open more meanwhile.
constexpr std::size_t max_groups_under_way = 16;

std::size_t used_group_slots(const ring::File& file) {
  const std::size_t counted = std::min(file.header.group_count, ring::group_capacity);
  const std::size_t under_way = std::ranges::count(std::span{file.groups}.first(counted),
                                                   ring::GroupState::writing, &ring::Group::state);
  return std::min<std::size_t>(counted + std::min(under_way, max_groups_under_way),
                               ring::group_capacity);
}

// What a ring's calls say of one group.
struct GroupCalls {
  std::vector<const ring::Call*> collectives;
  // By kind, and site or else peer and tag.
  std::map<std::tuple<ring::Kind, std::int64_t, std::int32_t>, std::int64_t> tally;
};

class DamageFinder {
 public:
  explicit DamageFinder(const ring::File& file)
      : file_{file},
        header_{file.header},
        checks_{header_.version >= 4 ? file.checks : no_checks},
        groups_(used_group_slots(file)),
        first_kept_{header_.call_count -
                    std::min<std::uint64_t>(header_.call_count, ring::call_capacity) + 1} {}

  std::optional<std::string_view> find() {
    if (!is_header_sound()) return "its header is not as it was written";
    if (!are_groups_sound()) return "a group is not as it was written";
    if (!are_frames_sound()) return "a call site is not as it was written";
    if (!are_threads_sound()) return "a thread's wait is impossible";
    if (!read_calls()) return "a call is not as it was written";
    if (is_call_under_way_) return std::nullopt;
    for (std::size_t slot = 0; slot < groups_.size(); ++slot) {
      if (file_.groups[slot].serial != 0 && !fits_history(file_.groups[slot], groups_[slot]))
        return "its calls do not fit their group's history";
    }
    if (!do_counts_fit()) return "its calls do not fit their counts";
    return std::nullopt;
  }

 private:
  static constexpr ring::Checks no_checks{};

  [[nodiscard]] bool is_time_sound(std::uint64_t time) const {
    constexpr std::uint64_t second = 1'000'000'000;
    constexpr std::uint64_t ten_years = second * 3600 * 24 * 3650;
    return time == 0 || time + 60 * second - header_.started_at < ten_years;
  }

  [[nodiscard]] bool is_header_sound() const {
    const auto is_sound = [&](const ring::LifeEvent& event) {
      return is_time_sound(event.time) && (event.time == 0 || event.by_pid > 0) &&
             static_cast<std::uint32_t>(event.value) <= 0xffff;
    };
    return !disagrees(checks_.identity, check_of_identity(file_)) &&
           !disagrees(checks_.environment, check_of_environment(file_)) &&
           !disagrees(checks_.store, check_of(header_.store)) && header_.pid > 0 &&
           header_.frame_count - 1 < ring::frame_capacity &&
           header_.text_size - 1 < ring::text_capacity && is_sound(header_.reaped) &&
           is_sound(header_.signalled) && is_time_sound(header_.progress_at) &&
           is_time_sound(header_.exited.time) && is_time_sound(header_.device_error.time) &&
           is_time_sound(header_.inherited_use.time) &&
           ring::number_of(header_.call_count << 8) == header_.call_count;
  }

  // A communicator that NCCL split learns its size and place later, at its first use.
  [[nodiscard]] bool fits_check(std::size_t slot) const {
    if (!disagrees(checks_.groups[slot], check_of_group(file_, slot))) return true;
    ring::Group as_opened;
    std::memcpy(&as_opened, &file_.groups[slot], sizeof as_opened);
    as_opened.size = 0;
    as_opened.group_rank = -1;
    return checks_.groups[slot] == check_of(as_opened, file_.venues[slot]);
  }

  [[nodiscard]] bool are_groups_sound() const {
    for (std::size_t slot = 0; slot < groups_.size(); ++slot) {
      const ring::Group& group = file_.groups[slot];
      const bool is_spare = group.state == ring::GroupState::empty && slot >= header_.group_count;
      if (group.state == ring::GroupState::writing || is_spare) continue;
      if (group.state == ring::GroupState::empty || group.state > ring::GroupState::failed ||
          group.serial == 0 || !fits_check(slot))
        return false;
    }
    return groups_.size() == ring::group_capacity ||
           file_.groups[groups_.size()].state <= ring::GroupState::writing;
  }

  [[nodiscard]] bool are_frames_sound() const {
    for (ring::Site site = 1; site < header_.frame_count; ++site) {
      const ring::Frame& frame = file_.frames[site];
      if (frame.parent >= site || std::max(frame.file, frame.function) >= header_.text_size ||
          disagrees(checks_.frames[site], check_of_frame(file_, site)))
        return false;
    }
    return true;
  }

  [[nodiscard]] bool are_threads_sound() const {
    return std::ranges::all_of(file_.threads, [&](const ring::Thread& thread) {
      const ring::Wait& wait = thread.wait;
      return thread.tid == 0 || thread.version % 2 == 1 || wait.kind == ring::WaitKind::none ||
             (wait.kind <= ring::WaitKind::batch && wait.call <= header_.call_count + 1 &&
              wait.group_serial <= header_.group_count && is_time_sound(wait.since));
    });
  }

  bool read_calls() {
    for (std::uint64_t number = first_kept_; number <= header_.call_count; ++number) {
      const std::size_t slot = number % ring::call_capacity;
      const ring::Call& call = file_.calls[slot];
      const ring::State state = ring::state_of(call.stamp);
      const std::uint64_t stamped = ring::number_of(call.stamp);
      const bool is_unclaimed = call.stamp == 0 && call.time == 0 && number <= ring::call_capacity;
      if (is_unclaimed) continue;
      if (stamped % ring::call_capacity != slot || stamped > number ||
          state == ring::State::empty || state > ring::State::withdrawn)
        return false;
      const ring::Check actual = check_of(call, stamped);
      if (state == ring::State::writing) {
        is_call_under_way_ = true;
      } else if (disagrees(checks_.calls[slot], actual) || (stamped == number && !add(call))) {
        return false;
      }
    }
    return true;
  }

  bool add(const ring::Call& call) {
    if (call.group >= groups_.size() || call.site >= header_.frame_count ||
        call.op.kind > ring::Kind::recv || !is_time_sound(call.time))
      return false;
    const ring::State state = ring::state_of(call.stamp);
    const std::uint64_t number = ring::number_of(call.stamp);
    if (number < file_.groups[call.group].first_call || state == ring::State::withdrawn)
      return true;
    GroupCalls& calls = groups_[call.group];
    if (!ring::is_transfer(call.op.kind)) {
      calls.collectives.push_back(&call);
      ++calls.tally[{call.op.kind, call.site, 0}];
    } else if (call.seq != 0) {
      ++calls.tally[{call.op.kind, call.op.peer, tag_or_step_of(call)}];
    } else {
      awaits_peer_ = true;
    }
    return true;
  }

  [[nodiscard]] bool has_whole_history(const ring::Group& group) const {
    return group.first_call >= first_kept_;
  }

  [[nodiscard]] bool fits_history(const ring::Group& group, GroupCalls& kept) const {
    std::vector<const ring::Call*>& calls = kept.collectives;
    std::ranges::sort(calls, {}, &ring::Call::seq);
    const std::uint64_t count = group.collective_count;
    // A call that is being withdrawn has given its number back.
    const bool is_withdrawing = !calls.empty() && calls.back()->seq == count + 1 &&
                                ring::state_of(calls.back()->stamp) == ring::State::pending;
    if (is_withdrawing) calls.pop_back();
    if ((!calls.empty() && calls.back()->seq > count) ||
        (has_whole_history(group) && calls.size() != count) ||
        std::ranges::adjacent_find(calls, {}, &ring::Call::seq) != calls.end())
      return false;
    for (auto call = calls.begin(); call != calls.end();) {
      const std::uint32_t interval = ring::interval_of((*call)->seq);
      if (interval == 0) return false;
      std::uint32_t hash = 0;
      std::uint64_t last = ring::last_seq_of(interval - 1);
      for (; call != calls.end() && ring::interval_of((*call)->seq) == interval; ++call, ++last)
        hash += interval_share((*call)->op, (*call)->seq);
      const bool is_whole = last == std::min(ring::last_seq_of(interval), count);
      if (is_whole && !is_withdrawing && hash != group.interval_hashes[interval]) return false;
    }
    return true;
  }

  bool do_counts_fit() {
    if ((header_.flags & ring::counts_full) != 0) return true;
    std::map<std::uint32_t, GroupCalls*> by_serial;
    for (std::size_t slot = 0; slot < groups_.size(); ++slot)
      by_serial[file_.groups[slot].serial] = &groups_[slot];
    for (const auto* table : {&file_.site_counts, &file_.channels}) {
      for (const ring::Count& count : *table) {
        const auto group = by_serial.find(count.group_serial);
        if (count.group_serial == 0 || group == by_serial.end()) continue;
        if (count.count > header_.call_count) return false;
        const bool transfer = table == &file_.channels;
        group->second->tally[{count.kind, transfer ? std::int64_t{count.peer} : count.site,
                              transfer ? count.tag : 0}] -= static_cast<std::int64_t>(count.count);
      }
    }
    // A count runs ahead of a receive that learns its peer, and behind a call that is withdrawn.
    for (std::size_t slot = 0; slot < groups_.size(); ++slot) {
      const ring::Group& group = file_.groups[slot];
      for (const auto& [key, uncounted] : groups_[slot].tally) {
        const bool may_lack_calls =
            !has_whole_history(group) || (awaits_peer_ && std::get<0>(key) == ring::Kind::recv);
        if (group.serial != 0 && (uncounted > 1 || (uncounted < 0 && !may_lack_calls)))
          return false;
      }
    }
    return true;
  }

  const ring::File& file_;
  const ring::Header& header_;
  const ring::Checks& checks_;
  std::vector<GroupCalls> groups_;  // By slot.
  std::uint64_t first_kept_;
  bool is_call_under_way_ = false;
  bool awaits_peer_ = false;
};

// Only the parts that are in use, and that are checked. The rest stays zero and takes no memory.
class RingCopy {
 public:
  explicit RingCopy(int fd) : fd_{fd} {
    using ring::File;
    read(0, offsetof(File, groups));
    const ring::Header& header = file().header;
    const auto part = [](std::uint64_t used, std::size_t capacity) {
      return std::min<std::size_t>(used, capacity - 1) + 1;
    };
    const std::size_t groups =
        part(header.group_count + max_groups_under_way, ring::group_capacity);
    read(offsetof(File, groups), groups * sizeof(ring::Group));
    read(offsetof(File, text), part(header.text_size, ring::text_capacity));
    read(offsetof(File, frames),
         part(header.frame_count, ring::frame_capacity) * sizeof(ring::Frame));
    read(offsetof(File, calls), part(header.call_count, ring::call_capacity) * sizeof(ring::Call));
    read(offsetof(File, network), sizeof(File) - offsetof(File, network));
  }

  [[nodiscard]] const ring::File& file() const { return *file_; }

 private:
  void read(std::size_t offset, std::size_t size) {
    std::ignore =
        pread(fd_, reinterpret_cast<char*>(file_) + offset, size, static_cast<off_t>(offset));
  }

  int fd_;
  // calloc does not align as a File needs it.
  std::size_t room_ = sizeof(ring::File) + alignof(ring::File);
  std::unique_ptr<void, decltype(&std::free)> memory_{std::calloc(1, room_), std::free};
  void* start_ = memory_.get();
  ring::File* file_ =
      static_cast<ring::File*>(std::align(alignof(ring::File), sizeof(ring::File), start_, room_));
};

std::uint64_t word_at(int fd, std::size_t offset) {
  std::uint64_t word = 0;
  std::ignore = pread(fd, &word, sizeof word, static_cast<off_t>(offset));
  return word;
}

}  // namespace

std::optional<std::string_view> find_damage(const ring::File& file, std::size_t size) {
  if ((file.header.version >= 4) != (size >= sizeof file))
    return "its size does not fit its version";
  return DamageFinder{file}.find();
}

std::optional<std::string_view> find_lasting_damage(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return std::nullopt;
  const std::uint64_t calls = word_at(fd, offsetof(ring::Header, call_count));
  std::optional<std::string_view> damage;
  for (int reading = 0; reading < 3; ++reading) {
    const auto found = find_damage(RingCopy{fd}.file(), status.st_size);
    if (!found || (damage && found != damage) ||
        word_at(fd, offsetof(ring::Header, call_count)) != calls)
      return std::nullopt;
    damage = found;
  }
  return damage;
}

void count_later_calls(int fd) {
  std::uint64_t count = word_at(fd, offsetof(ring::Header, call_count));
  const auto is_there = [&](std::uint64_t number) {
    const std::size_t place = number % ring::call_capacity * sizeof(ring::Call);
    return number != 0 &&
           ring::number_of(word_at(fd, offsetof(ring::File, calls) + place)) == number;
  };
  if (!is_there(count + 1)) return;
  while (is_there(count + 1)) ++count;
  std::ignore = pwrite(fd, &count, sizeof count, offsetof(ring::Header, call_count));
}

}  // namespace ddpdiag
