#include "tool/import/machine/machine_files.h"

#include <cctype>
#include <cmath>
#include <cstring>
#include <set>
#include <tuple>

#include "analyzers/libraries/kernel_messages.h"
#include "analyzers/libraries/xids.h"
#include "tool/import/machine/line_times.h"
#include "tool/import/machine/nvidia_smi.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

using Entry = MachineFiles::Entry;
using Span = MachineFiles::Span;

constexpr std::size_t max_entries = 2048;  // Of one file. The latest are kept.
constexpr std::size_t sampled_size = 16 << 10;
constexpr Seconds minute = 60;
constexpr Seconds hour = 3600;
// A fault comes this much before the timeout that it ends in, which may be a log's only dated line.
constexpr Seconds longest_timeout = 35 * minute;

void for_each_row(std::string_view text, auto visit) {
  for (; !text.empty(); text = after(text, "\n")) visit(trimmed(text.substr(0, text.find('\n'))));
}

// Far quicker than splitting a job's log into lines.
void for_each_row_with(std::string_view text, std::string_view marker, auto visit) {
  while (const void* found = memmem(text.data(), text.size(), marker.data(), marker.size())) {
    const auto at = static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
    const std::size_t start = text.rfind('\n', at) + 1;
    const std::size_t end = std::min(text.find('\n', at), text.size());
    visit(trimmed(text.substr(start, end - start)));
    text.remove_prefix(end);
  }
}

std::string_view end_of(std::string_view text, std::size_t size) {
  return text.size() <= size ? text : after(text.substr(text.size() - size), "\n");
}

bool is_kernels_line(std::string_view line) {
  // `dmesg -T` gives "[Sun Feb 23 16:24:18 2025] ".
  const bool has_full_date =
      line.size() > 26 && line[0] == '[' && line[25] == ']' && line[4] == ' ' && date_in(line);
  return has_full_date || holds(line.substr(0, max_host), " kernel: ") || uptime_in(line);
}

bool starts_like_kernel_log(std::string_view text) {
  int balance = 0;
  for_each_row(text.substr(0, sampled_size), [&](std::string_view line) {
    const bool is_systems =
        is_kernels_line(line) || holds(line, " systemd[") || line.starts_with("-- ");
    balance += line.empty() ? 0 : is_systems ? 3 : -1;
  });
  return balance > 0;
}

// The journal's "Feb 23 16:24:18 node3 kernel: ", or the "node3: " of pdsh and clush.
std::string host_in(std::string_view line) {
  std::string_view name = word_before(line, " kernel: ");
  if (name.empty() && up_to_any(line, " ").ends_with(':')) name = up_to_any(line, ":");
  const bool is_name =
      !name.empty() && name.size() <= max_host && std::ranges::all_of(name, is_host_character) &&
      name.find_first_not_of("0123456789") != npos && name != "NVRM" && name != "kernel" &&
      name != "localhost" && name != "nfs" && !name.starts_with("nvidia-");
  return is_name ? std::string{name} : "";
}

auto subject_of(const Entry& entry) {
  const Reading& reading = entry.reading;
  const XidKind kind = reading.sign == Sign::xid ? meaning_of_xid(reading).kind : XidKind::unclear;
  return std::tuple{std::string_view{entry.host}, reading.sign, std::string_view{reading.part},
                    reading.value, kind};
}

void add_entry(std::deque<Entry>& entries, Entry entry) {
  constexpr std::size_t compared = 32;
  const auto time = [](const Entry& one) { return one.date.value_or(one.uptime.value_or(0)); };
  // A broken GPU repeats itself thousands of times.
  for (std::size_t back = 1; back <= std::min(compared, entries.size()); ++back) {
    const Entry& earlier = entries[entries.size() - back];
    if (subject_of(earlier) == subject_of(entry) && std::abs(time(entry) - time(earlier)) < minute)
      return;
  }
  entries.push_back(std::move(entry));
  if (entries.size() > max_entries) entries.pop_front();
}

void add_line(std::deque<Entry>& entries, std::string_view line, bool is_kernel_log) {
  constexpr Seconds boot_time = 5 * minute;
  const auto entry_of = [&](Reading reading) {
    return Entry{std::move(reading), host_in(line), date_in(line), uptime_in(line)};
  };
  if (std::optional<Reading> reading = read_gpu_message(line))
    return add_entry(entries, entry_of(std::move(*reading)));
  std::optional<HostMessage> message = is_kernel_log ? read_host_message(line) : std::nullopt;
  if (!message) return;
  Entry entry = entry_of(std::move(message->reading));
  if (entry.uptime && *entry.uptime < boot_time) return;
  if (!message->is_over) return add_entry(entries, std::move(entry));
  for (Entry& earlier : entries) {
    if (subject_of(earlier) != subject_of(entry)) continue;
    earlier.reading.sign = entry.reading.sign == Sign::port_down ? Sign::port_flapped : Sign::other;
    earlier.reading.value = 1;
  }
}

// To the host's last Xid, or for another kind of event to the last of those.
Seconds time_to_last_event(const Entry& entry, const std::deque<Entry>& all) {
  const auto last = std::find_if(all.rbegin(), all.rend(), [&](const Entry& one) {
    return !one.is_state && one.host == entry.host &&
           (one.reading.sign == Sign::xid) == (entry.reading.sign == Sign::xid);
  });
  if (entry.date && last->date) return between_dates(*entry.date, *last->date);
  return entry.uptime && last->uptime ? *last->uptime - *entry.uptime : 0;
}

Timing timing_of(const Entry& entry, const MachineFiles::File& file,
                 const std::optional<Span>& span, bool has_job) {
  if (entry.date && span) {
    const Seconds since_end = between_dates(span->last, *entry.date);
    if (entry.is_state) return since_end < -longest_timeout ? Timing::other_time : Timing::unknown;
    // A job that goes on has got over a port's flap.
    const bool is_early =
        since_end < -longest_timeout && (entry.reading.sign == Sign::port_flapped ||
                                         between_dates(span->first, *entry.date) < -minute);
    return is_early || (span->is_closed && since_end > hour) ? Timing::other_time
                                                             : Timing::during_job;
  }
  if (entry.is_state) return Timing::unknown;
  // With no date to compare, a file is taken to have been saved soon after the trouble.
  const bool is_stale =
      has_job && entry.uptime && file.last_uptime.value_or(0) - *entry.uptime > 24 * hour;
  return is_stale || time_to_last_event(entry, file.entries) > hour ? Timing::other_time
                                                                    : Timing::unknown;
}

// "dmesg-node3.txt" or "node3/dmesg.txt".
std::string host_in_path(std::string_view path, const std::set<std::string>& hosts) {
  const std::size_t folder_end = path.rfind('/');
  if (folder_end != npos && folder_end > 0) path.remove_prefix(path.rfind('/', folder_end - 1) + 1);
  const auto is_part_of_word = [&](std::size_t at) {
    return at < path.size() && std::isalnum(static_cast<unsigned char>(path[at])) != 0;
  };
  std::string best;
  for (const std::string& host : hosts) {
    const std::string_view name = up_to_any(host, ".");
    const std::size_t at = path.rfind(name);
    if (at != npos && !is_part_of_word(at - 1) && !is_part_of_word(at + name.size()) &&
        host.size() > best.size())
      best = host;
  }
  return best;
}

std::optional<Span> span_of_bundles(std::span<const Snapshot> snapshots) {
  for (const Snapshot& snapshot : snapshots) {
    if (snapshot.unix_time == 0 || snapshot.processes.empty()) continue;
    const Seconds start =
        std::ranges::min_element(snapshot.processes, {}, &Process::started_at)->started_at;
    const Seconds last = date_of_unix_time(snapshot.unix_time);
    return Span{last - (snapshot.taken_at - start), last, true};
  }
  return std::nullopt;
}

}  // namespace

void MachineFiles::add_dates(std::string_view lines, bool is_end) {
  for_each_row(lines, [&](std::string_view line) {
    const std::optional<Seconds> date = date_in(line);
    if (!date || is_kernels_line(line) || line.starts_with("Timestamp ")) return;
    if (!span_) span_ = Span{*date, *date};
    if (between_dates(span_->first, *date) < 0) span_->first = *date;
    if (between_dates(span_->last, *date) > 0) span_->last = *date;
    span_->is_closed |= is_end;
  });
}

bool MachineFiles::add(const std::string& name, std::string_view piece) {
  const auto [place, is_new] = files_.try_emplace(name);
  File& file = place->second;
  if (is_new) file.is_kernel_log = starts_like_kernel_log(piece);
  const auto read = [&](std::string_view line) {
    add_line(file.entries, line, file.is_kernel_log);
  };
  if (file.is_kernel_log) {
    for_each_row(piece, read);
    for_each_row(end_of(piece, sampled_size), [&](std::string_view line) {
      if (const auto uptime = uptime_in(line)) file.last_uptime = uptime;
    });
  } else {
    for_each_row_with(piece, "Xid (", [&](std::string_view line) {
      read(line);
      file.is_about_machine |= holds(line, "Xid (PCI:");
    });
    for_each_row_with(piece.substr(0, sampled_size), "fallen off the bus", read);
    if (is_new) add_dates(piece.substr(0, sampled_size), false);
    add_dates(end_of(piece, sampled_size), false);
    add_dates(end_of(piece, sampled_size / 8), true);
  }
  std::optional<GpuQuery> query = read_nvidia_smi(piece);
  if (query) {
    std::erase_if(file.entries, [](const Entry& one) { return one.is_state; });
    for (Reading& reading : query->readings)
      file.entries.push_back({std::move(reading), "", query->date, {}, true});
  }
  file.is_about_machine |= file.is_kernel_log || query || !file.entries.empty();
  return file.is_about_machine;
}

void MachineFiles::add_snapshots(std::vector<Snapshot>& snapshots) const {
  if (std::ranges::none_of(files_, [](const auto& file) { return file.second.is_about_machine; }))
    return;
  std::set<std::string> hosts;
  for (const Snapshot& snapshot : snapshots) {
    hosts.insert(snapshot.host);
    for (const Statement& statement : snapshot.statements) hosts.insert(statement.host);
  }
  const bool has_job = !snapshots.empty();
  const std::optional<Span> span = !has_job ? std::nullopt
                                   : span_  ? span_
                                            : span_of_bundles(snapshots);
  for (const auto& [path, file] : files_) {
    if (!file.is_about_machine) continue;
    const std::string own_host = host_in_path(path, hosts);
    const std::string source = path == "-" ? "standard input" : path.substr(path.rfind('/') + 1);
    std::map<std::string, std::vector<Reading>> by_host;
    std::set<std::pair<decltype(subject_of({})), Timing>> known;
    for (const Entry& entry : file.entries) {
      Reading reading = entry.reading;
      reading.timing = timing_of(entry, file, span, has_job);
      reading.source = source;
      if (known.emplace(subject_of(entry), reading.timing).second)
        by_host[entry.host.empty() ? own_host : entry.host].push_back(std::move(reading));
    }
    // So that the report can say that the file shows nothing.
    if (by_host.empty()) by_host[own_host] = {{.source = source}};
    for (auto& [host, readings] : by_host)
      snapshots.push_back({.host = host, .readings = std::move(readings)});
  }
}

}  // namespace ddpdiag
