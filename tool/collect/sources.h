// Copies the lines of the user's code that a snapshot points at into it, so that a report can be
// made on another host, or after the files have changed.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"
#include "tool/collect/python/cells.h"
#include "tool/collect/python/condition_values.h"
#include "tool/collect/source_file.h"

namespace ddpdiag {

// For processes of which only cores are left.
struct EndedJob {
  std::string root;    // What their paths lie under.
  Seconds ran_by = 0;  // The earliest Unix time at which they are known to have run.
};

// Reads each file once for all the processes that had started by then.
class SourceReader {
 public:
  explicit SourceReader(std::optional<EndedJob> ended = {}) : ended_{std::move(ended)} {}

  // A rank that is gone, or was spawned, has its cells' text only in another process.
  void learn_cells(Cells&& cells);

  // Frames in a notebook's cell get its name: see name_cells().
  // A file that changed after the process started is left out, and becomes a gap. Of the numbers
  // in the user's frames, only the usual counters and the variables of their loops stay.
  void add_lines(Process& process, Sources& sources);

  // Null unless the frame's file is Python, and is what the process runs.
  ReadProgram* program_of(const Process& process, const Frame& frame);

 private:
  struct CachedFile {
    std::unique_ptr<SourceFile> source;
    std::unique_ptr<ReadProgram> program;
    Seconds read_at = 0;
    Seconds changed_at = 0;
    std::uint32_t digest = 0;

    void parse(std::string_view name, std::string_view text);
  };

  const CachedFile& file(const Process& process, const Frame& frame);
  [[nodiscard]] std::string root_of(const Process& process) const;
  [[nodiscard]] bool has_changed(const CachedFile& cached, const Process& process) const;

  std::optional<EndedJob> ended_;
  std::map<std::string, CachedFile> files_;
  Cells cells_;
  std::map<const Cell*, CachedFile> parsed_cells_;
  std::size_t bytes_of_cells_ = 0;
  std::size_t bytes_read_ = 0;
  int timeouts_ = 0;
};

}  // namespace ddpdiag
