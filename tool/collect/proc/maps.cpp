#include "tool/collect/proc/maps.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {

std::optional<std::string> read_maps(int pid) {
  constexpr Seconds lifetime = 1;
  constexpr std::size_t smallest_kept = 16 << 10;
  struct Listing {
    Seconds time = 0;
    std::uint64_t pages = 0;
    std::string text;
  };
  // Never destroyed, since a sampler's thread may outlive main().
  static auto& readings = *new std::map<int, Listing>;
  static std::mutex mutex;
  const Seconds now = monotonic_now();
  const auto pages = leading_number<std::uint64_t>(read_or_empty(proc_path(pid, "statm")));
  std::unique_lock lock{mutex};
  std::erase_if(readings, [&](const auto& entry) { return now - entry.second.time > lifetime; });
  if (const auto known = readings.find(pid);
      known != readings.end() && known->second.pages == pages)
    return known->second.text;
  lock.unlock();
  std::optional<std::string> text = read_file(proc_path(pid, "maps"), 64 << 20);
  if (!text || text->size() < smallest_kept) return text;
  lock.lock();
  readings[pid] = {now, pages, *text};
  return text;
}

// "START-END PERMISSIONS OFFSET DEVICE INODE PATH"
std::vector<Mapping> parse_maps(std::string_view text) {
  std::vector<Mapping> mappings;
  for (std::string_view line : tokens(text, "\n")) {
    const auto take_up_to = [&](char end) {
      const std::string_view field = line.substr(0, line.find(end));
      line.remove_prefix(std::min(line.find_first_not_of(end, field.size()), line.size()));
      return field;
    };
    Mapping mapping;
    mapping.start = leading_number<std::uint64_t>(take_up_to('-'), 16);
    mapping.end = leading_number<std::uint64_t>(take_up_to(' '), 16);
    const std::string_view access = take_up_to(' ');
    if (access.size() < 3) continue;
    mapping.is_readable = access[0] == 'r';
    mapping.is_writable = access[1] == 'w';
    mapping.is_executable = access[2] == 'x';
    mapping.file_offset = leading_number<std::uint64_t>(take_up_to(' '), 16);
    mapping.identity = take_up_to(' ');
    mapping.identity += take_up_to(' ');
    mapping.path = line;
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

}  // namespace ddpdiag
