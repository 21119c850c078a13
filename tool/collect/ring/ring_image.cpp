#include "tool/collect/ring/ring_image.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>

namespace ddpdiag {
namespace {

using ring::File;

bool is_whole(const ring::Call& call) {
  const ring::State state = ring::state_of(call.stamp);
  return state >= ring::State::pending && state <= ring::State::failed;
}

}  // namespace

std::vector<std::string> split_at(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return parts;
}

RingFile::RingFile(const std::string& path)
    : path_{path}, file_{open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK)} {
  struct stat file {};
  struct stat folder {};
  if (!file_ || fstat(file_.get(), &file) != 0 ||
      stat(std::filesystem::absolute(path).parent_path().c_str(), &folder) != 0) {
    throw errno_error(fmt::format("cannot read the ring {}", path));
  }
  if (!S_ISREG(file.st_mode) || file.st_uid != folder.st_uid) {
    throw Error{fmt::format("{} is not a ring of its folder's owner", path)};
  }
}

template <typename Item>
std::vector<Item> RingFile::read(std::size_t offset, std::size_t count) const {
  std::vector<Item> items(count);
  const std::size_t size = count * sizeof(Item);
  if (size > 0 &&
      pread(file_.get(), items.data(), size, static_cast<off_t>(offset)) != ssize_t(size)) {
    throw Error{fmt::format("the ring {} is cut short", path_)};
  }
  return items;
}

// The kernel copies bytes in no promised order, so the stamps are read in passes of their own,
// before and after the data. An item whose stamp changed comes back zeroed.
template <typename Item, typename Stamp>
std::vector<Item> RingFile::read_untorn(std::size_t offset, std::size_t count,
                                        Stamp stamp_of) const {
  std::vector<std::uint64_t> before;
  for (const Item& item : read<Item>(offset, count)) before.push_back(stamp_of(item));
  std::vector<Item> items = read<Item>(offset, count);
  const std::vector<Item> after = read<Item>(offset, count);
  for (std::size_t index = 0; index < count; ++index) {
    if (before[index] != stamp_of(items[index]) || before[index] != stamp_of(after[index])) {
      items[index] = {};
    }
  }
  return items;
}

std::string RingFile::read_text(std::size_t offset, std::size_t size) const {
  const std::vector<char> bytes = read<char>(offset, size);
  return {bytes.begin(), bytes.end()};
}

bool RingFile::is_ready() const {
  std::uint64_t magic = 0;
  return pread(file_.get(), &magic, sizeof magic, 0) > 0 && magic != 0;
}

ring::Header RingFile::read_header() const {
  const auto start = read<std::uint64_t>(0, 2);
  if (start[0] != ring::magic) throw Error{fmt::format("{} is not a ring", path_)};
  if (const auto version = static_cast<std::uint32_t>(start[1]);
      version != 1 && (version < 3 || version > ring::version)) {
    throw Error{
        fmt::format("the ring {} has format version {}, and this ddpdiag reads 1 and 3 to {}",
                    path_, version, ring::version)};
  }
  return read<ring::Header>(0, 1).front();
}

std::vector<ring::Thread> RingFile::read_threads() const {
  auto threads =
      read_untorn<ring::Thread>(offsetof(File, threads), ring::thread_capacity,
                                [](const ring::Thread& thread) { return thread.version; });
  std::erase_if(threads, [](const auto& thread) { return thread.tid <= 0 || thread.version % 2; });
  return threads;
}

std::vector<ring::Call> RingFile::read_calls(std::uint64_t call_count) const {
  // A call that only finishes meanwhile is the same call.
  const auto identity = [](const ring::Call& call) {
    return is_whole(call) ? ring::number_of(call.stamp) : 0;
  };
  const std::size_t used = std::min<std::uint64_t>(call_count, ring::call_capacity - 1) + 1;
  std::vector<ring::Call> calls = read_untorn<ring::Call>(offsetof(File, calls), used, identity);
  std::rotate(calls.begin(), calls.begin() + static_cast<long>((call_count + 1) % used),
              calls.end());
  std::erase_if(calls, [&](const ring::Call& call) { return identity(call) == 0; });
  if (!std::ranges::is_sorted(calls, {}, &ring::Call::stamp)) {
    std::ranges::sort(calls, {}, &ring::Call::stamp);
  }
  return calls;
}

void RingFile::read_pace(RingImage& image) const {
  constexpr std::size_t mark_count = 2 + ring::mark_levels * ring::marks_per_level;
  static_assert(offsetof(ring::Pace, site_waits) - offsetof(ring::Pace, latest) ==
                mark_count * sizeof(ring::PaceMark));
  image.marks = read_untorn<ring::PaceMark>(offsetof(File, pace.latest), mark_count,
                                            [](const ring::PaceMark& mark) { return mark.time; });
  // The latest totals change at every call, and one that is a call behind does no harm.
  image.marks[0] = read<ring::PaceMark>(offsetof(File, pace.latest), 1).front();
  std::erase_if(image.marks, [](const ring::PaceMark& mark) { return mark.time == 0; });
  image.site_waits =
      read<ring::SiteWait>(offsetof(File, pace.site_waits), ring::site_wait_capacity);
}

void RingFile::read_splits(RingImage& image) const {
  if (read<std::uint64_t>(offsetof(File, splits.count), 1).front() == 0) return;
  image.splits = read_untorn<ring::Split>(offsetof(File, splits.entries), ring::split_capacity,
                                          [](const ring::Split& split) { return split.call; });
  image.split_words = read<std::int32_t>(offsetof(File, splits.words), ring::split_word_capacity);
  const std::uint64_t taken = read<std::uint64_t>(offsetof(File, splits.word_count), 1).front();
  std::erase_if(image.splits, [&](const ring::Split& split) {
    const bool is_overwritten = taken - split.first_word > ring::split_word_capacity;
    return split.call == 0 || is_overwritten || split.size > (taken - split.first_word) / 2;
  });
}

RingImage RingFile::image() const {
  RingImage image;
  // Each part is read before the parts that it refers to, so that those are at least as new.
  image.threads = read_threads();
  const ring::Header start = read_header();
  if (start.version >= 3) {
    image.timings =
        read<ring::Timing>(offsetof(File, timings),
                           std::min<std::uint64_t>(start.call_count, ring::call_capacity - 1) + 1);
    read_pace(image);
    read_splits(image);
  }
  image.calls = read_calls(read_header().call_count);
  image.timed_calls = start.call_count;
  image.site_counts = read<ring::Count>(offsetof(File, site_counts), ring::count_capacity);
  image.channels = read<ring::Count>(offsetof(File, channels), ring::count_capacity);
  image.models = read<ring::Model>(offsetof(File, models), ring::model_capacity);
  image.forks = read<ring::Fork>(offsetof(File, forks), ring::fork_capacity);
  image.groups = read_untorn<ring::Group>(offsetof(File, groups),
                                          std::min(read_header().group_count, ring::group_capacity),
                                          [](const ring::Group& group) { return group.serial; });

  const ring::Header& header = image.header = read_header();
  image.frames =
      read<ring::Frame>(offsetof(File, frames), std::min(header.frame_count, ring::frame_capacity));
  image.text = read_text(offsetof(File, text), std::min(header.text_size, ring::text_capacity));
  image.command = read_text(offsetof(File, command), sizeof File::command);
  image.directory = read_text(offsetof(File, directory), sizeof File::directory);
  image.environment = read_text(offsetof(File, environment), sizeof File::environment);

  image.stderr_tail = stderr_tail(header.stderr_size);
  if (header.version >= 4) {
    image.secrets = read<std::uint64_t>(offsetof(File, secrets), ring::secret_capacity);
    image.network = read<std::uint64_t>(offsetof(File, network), 1).front();
    image.venues = read<ring::Venue>(offsetof(File, venues), image.groups.size());
  }
  return image;
}

ProgramThread RingFile::program_thread() const {
  static_assert(offsetof(ring::Pace, tid) == 0 && offsetof(ring::Pace, is_waiting) == 4);
  const std::vector<std::int32_t> words = read<std::int32_t>(offsetof(File, pace), 2);
  return {words[0], words[1] != 0};
}

std::string RingFile::stderr_tail(std::uint64_t size) const {
  std::string tail =
      read_text(offsetof(File, stderr_tail), std::min<std::uint64_t>(size, ring::stderr_capacity));
  if (size > ring::stderr_capacity)
    std::rotate(tail.begin(), tail.begin() + long(size % ring::stderr_capacity), tail.end());
  return tail;
}

RingCounters RingFile::progress() const {
  RingCounters progress{read_header()};
  for (const auto& thread : read<ring::Thread>(offsetof(File, threads), ring::thread_capacity)) {
    const ring::WaitKind kind = thread.wait.kind;
    const bool waits = kind != ring::WaitKind::none && kind != ring::WaitKind::backward;
    if (thread.tid != 0 && (waits || is_set(thread.communicates)))
      progress.threads.push_back({thread.tid, waits, thread.wait.since});
  }
  const std::size_t slot = progress.header.call_count % ring::call_capacity;
  const ring::Call last = read<ring::Call>(offsetof(File, calls) + slot * sizeof last, 1).front();
  const auto launch = std::bit_cast<ring::Launch>(last.launch);
  const bool observed =
      launch.ticket != 0 &&
      launch.ticket <= progress.header.finished_tickets[launch.lane % ring::lane_capacity];
  progress.has_unfinished_call = ring::state_of(last.stamp) == ring::State::pending && !observed;
  return progress;
}

}  // namespace ddpdiag
