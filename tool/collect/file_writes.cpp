#include "tool/collect/file_writes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <chrono>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr double saving_rate = 64 << 10;
constexpr double slowest_checkpoint_rate = 1 << 10;
constexpr std::uint64_t least_saving = 16 << 10;  // More than one flush of a buffered log.
// An open file may wait this long for its next part, and a process this long for its next file.
constexpr Seconds longest_pause_in_file = 15;
constexpr Seconds longest_pause_between_files = 5;
constexpr Seconds time_to_see_trickle = 1.5;

std::uint64_t gain(std::uint64_t before, std::uint64_t after) {
  return after > before ? after - before : 0;
}

// `gzip > last.pt.gz` saves through its stdout, and Python prints to it.
bool prints_to(int pid, int fd, FileUse use) {
  if (use == FileUse::saved) return false;
  const std::string program = link_target(proc_path(pid, "exe"));
  return fd == 2 || program.ends_with("/tee") ||
         (fd == 1 && program.find("python") != program.npos);
}

// What was written to it since `before`. Nothing but `dirtied` shows a write in place.
std::uint64_t bytes_since(const WrittenFile& before, const WrittenFile& file,
                          std::uint64_t dirtied) {
  if (file.size > before.size) return file.size - before.size;
  if (file.modified == before.modified) return 0;
  return std::max(gain(before.position, file.position), dirtied);
}

}  // namespace

bool is_bulk(std::uint64_t bytes, Seconds time) {
  return bytes >= least_saving && static_cast<double>(bytes) >= saving_rate * time;
}

FileUse use_by_name(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const auto has_word = [](std::string_view text, std::string_view separators,
                           std::string_view list) {
    const auto known = tokens(list);
    return std::ranges::any_of(tokens(text, separators), [&](std::string_view word) {
      return std::ranges::count(known, word) > 0;
    });
  };
  const std::string_view endings = name.substr(std::min(name.find('.'), name.size()));
  if (has_word(endings, ".", "tfevents wandb")) return FileUse::records;
  if (has_word(name.substr(name.rfind('.') + 1), "", "log txt out err lock pid"))
    return FileUse::log;
  if (has_word(endings, ".",
               "pt pth ckpt safetensors distcp bin pkl pickle npy npz h5 hdf5 onnx gguf msgpack "
               "parquet arrow tar zip gz zst tmp part"))
    return FileUse::saved;
  if (has_word(name, "._-", "log stdout stderr")) return FileUse::log;
  const bool is_records = has_word(name, "._-", "csv tsv jsonl db sqlite sqlite3 metrics events");
  return is_records || path.starts_with("/dev/shm/") ? FileUse::records : FileUse::unknown;
}

WrittenFiles read_written_files(int pid) {
  const std::chrono::duration<Seconds> today = std::chrono::system_clock::now().time_since_epoch();
  WrittenFiles files;
  for (const int fd : numbered_entries(proc_path(pid, "fd"))) {
    const std::string link = fmt::format("/proc/{}/fd/{}", pid, fd);
    std::string path = link_target(link);
    if (!path.starts_with('/') || path.starts_with("/proc/") || path.starts_with("/sys/")) continue;
    const std::string info = read_or_empty(fmt::format("/proc/{}/fdinfo/{}", pid, fd));
    const int flags = leading_number(value_after(info, "flags:"), 8);
    struct statx status {};
    if ((flags & O_ACCMODE) == O_RDONLY ||
        statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) != 0 ||
        !S_ISREG(status.stx_mode))
      continue;
    FileUse use = use_by_name(path);
    if ((flags & O_APPEND) != 0) use = std::min(use, FileUse::records);
    // A deleted file is lost in any case.
    if (status.stx_nlink == 0 || prints_to(pid, fd, use)) use = FileUse::log;
    const Seconds modified =
        static_cast<Seconds>(status.stx_mtime.tv_sec) + status.stx_mtime.tv_nsec * 1e-9;
    const auto entry =
        files
            .try_emplace({makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino},
                         WrittenFile{std::move(path), use, status.stx_size,
                                     leading_number<std::uint64_t>(value_after(info, "pos:")),
                                     modified, std::max(0.0, today.count() - modified)})
            .first;
    entry->second.use = std::min(entry->second.use, use);
  }
  return files;
}

WriteTotals parse_write_totals(std::string_view io) {
  return {leading_number<std::uint64_t>(value_after(io, "wchar:")),
          leading_number<std::uint64_t>(value_after(io, "write_bytes:"))};
}

void FileWrites::add_look(const WriteTotals& totals, const WrittenFiles& files, Seconds now) {
  const std::uint64_t written = gain(totals_.written, totals.written);
  const std::uint64_t dirtied = gain(totals_.dirtied, totals.dirtied);
  const Seconds time = now - looked_at_.value_or(now);
  std::uint64_t logged = 0;
  std::map<WrittenFiles::key_type, Followed> followed;
  for (const auto& [inode, file] : files) {
    const auto known = files_.find(inode);
    const bool is_new = known == files_.end();
    Followed& one = followed[inode] = is_new ? Followed{{}, now, now - file.age} : known->second;
    const bool is_fresh = file.age < now - counted_at_.value_or(now) + 1;
    const std::uint64_t bytes = !is_new    ? bytes_since(one.last, file, dirtied)
                                : is_fresh ? std::min(file.size, written)
                                           : 0;
    if (!is_new && bytes > 0) one.changed_at = now;
    if (!is_new) one.grown += bytes;
    if (file.use == FileUse::log) {
      logged += bytes;
    } else if (looked_at_ && is_bulk(bytes, time)) {
      one.was_saved = true;
      saved_at_ = now;
      saved_path_ = file.path;
    }
    one.last = file;
  }
  // Pages are counted in large blocks, so beside a log that grows fast they show nothing.
  if (counted_at_ && saved_at_ != now && !is_bulk(logged, now - *counted_at_) &&
      is_bulk(gain(logged, std::min(written, dirtied)), now - *counted_at_)) {
    if (saved_at_ < now - longest_pause_in_file) saved_path_.clear();
    saved_at_ = now;
  }
  files_ = std::move(followed);
  totals_ = totals;
  counted_at_ = looked_at_ = now;
}

void FileWrites::add_look(int pid, Seconds now) {
  add_look(parse_write_totals(read_or_empty(proc_path(pid, "io"))), read_written_files(pid), now);
}

void FileWrites::add_glance(int pid, Seconds now) {
  const WriteTotals totals = parse_write_totals(read_or_empty(proc_path(pid, "io")));
  if (gain(totals_.dirtied, totals.dirtied) >= least_saving)
    return add_look(totals, read_written_files(pid), now);
  totals_ = totals;
  counted_at_ = now;
}

bool FileWrites::Followed::may_go_on(Seconds now) const {
  const Seconds quiet = now - changed_at;
  const Seconds watched = now - first_seen_at;
  const double rate = last.use == FileUse::saved ? slowest_checkpoint_rate : saving_rate;
  const bool trickles =
      grown > 0 && watched >= time_to_see_trickle && static_cast<double>(grown) < rate * watched;
  if (last.use <= FileUse::records || trickles) return false;
  return quiet < (was_saved || last.use == FileUse::saved ? longest_pause_in_file
                                                          : longest_pause_between_files);
}

std::optional<FileWrite> FileWrites::at_risk() const {
  if (!looked_at_) return std::nullopt;
  if (is_saving()) return FileWrite{.file = saved_path_, .is_growing = true};
  for (const auto& [inode, file] : files_) {
    if (file.may_go_on(*looked_at_)) return FileWrite{.file = file.last.path};
  }
  if (saved_at_ > *looked_at_ - longest_pause_between_files) return FileWrite{.file = saved_path_};
  return std::nullopt;
}

}  // namespace ddpdiag
