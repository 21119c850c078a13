// Copies the lines of the user's code that a snapshot points at into it, so that a report can be
// made on another host, or after the files have changed.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"
#include "tool/collect/source_file.h"

namespace ddpdiag {

// The `File "...", line N` entries of Python tracebacks, innermost first.
Stack traceback_frames(std::string_view text);

// Reads each file once: the text that the job started with is the text that it runs.
class SourceReader {
 public:
  void add_lines(const Process& process, Sources& sources);

 private:
  const std::optional<SourceFile>& file(const Process& process, const Frame& frame);

  std::map<std::string, std::optional<SourceFile>> files_;
  std::size_t bytes_read_ = 0;
  int timeouts_ = 0;
};

}  // namespace ddpdiag
