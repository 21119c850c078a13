// Tells from repeated looks whether a process is saving a file, as opposed to keeping a log.
//
// Saving is writing at least 64 KiB a second to files that are no logs. Sizes come from the
// kernel's cache, so a dead file server blocks nothing. A file that was opened and closed between
// two looks shows in the process's count of the pages that it dirtied.
#pragma once

#include <map>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

enum class FileUse : std::uint8_t {
  log,      // Never counts.
  records,  // Counts only while it grows fast.
  unknown,  // Also counts for a moment after any write, until it is seen to trickle.
  saved,    // A checkpoint's or an archive's name: it may pause for longer, and grow more slowly.
};

FileUse use_by_name(std::string_view path);

// A regular file that a process has open for writing.
struct WrittenFile {
  std::string path;
  FileUse use = FileUse::unknown;
  std::uint64_t size = 0;
  std::uint64_t position = 0;
  Seconds modified = 0;  // By the calendar.
  Seconds age = 0;       // Since then.
};

using WrittenFiles = std::map<std::pair<std::uint64_t, std::uint64_t>, WrittenFile>;  // By inode.

// From /proc/PID/io.
struct WriteTotals {
  std::uint64_t written = 0;  // To pipes and sockets too.
  std::uint64_t dirtied = 0;
};

WrittenFiles read_written_files(int pid);
WriteTotals parse_write_totals(std::string_view io);

class FileWrites {
 public:
  void add_look(const WriteTotals& totals, const WrittenFiles& files, Seconds now);
  void add_look(int pid, Seconds now);
  // Reads one small file, unless that shows much to have been written.
  void add_glance(int pid, Seconds now);

  // It saved between the last two looks.
  [[nodiscard]] bool is_saving() const { return saved_at_ && saved_at_ == looked_at_; }
  // What a kill would cut short, as of the last look. The pid is not set.
  [[nodiscard]] std::optional<FileWrite> at_risk() const;

 private:
  struct Followed {
    WrittenFile last;
    Seconds first_seen_at = 0;
    Seconds changed_at = 0;
    std::uint64_t grown = 0;
    bool was_saved = false;

    [[nodiscard]] bool may_go_on(Seconds now) const;
  };

  std::map<WrittenFiles::key_type, Followed> files_;
  WriteTotals totals_;
  std::optional<Seconds> counted_at_;
  std::optional<Seconds> looked_at_;
  std::optional<Seconds> saved_at_;
  std::string saved_path_;
};

// Enough bytes, and fast enough, for a save or an upload.
bool is_bulk(std::uint64_t bytes, Seconds time);

}  // namespace ddpdiag
