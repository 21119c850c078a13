// The files behind the paths that the user gave.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tool/system/file.h"

namespace ddpdiag {

inline constexpr std::size_t max_file_size = std::size_t{1} << 30;
// Of a log that is read in pieces, and so never held whole.
inline constexpr std::size_t max_log_size = std::size_t{64} << 30;

// Each once. Of a folder: its regular files that are not hidden, temporary or made from a bundle.
std::vector<std::string> list_files(std::span<const std::string> paths,
                                    std::vector<std::string>& problems);

// Unlike read_file it takes pipes, and "-" for standard input. Its functions throw Error.
class Input {
 public:
  // `buffer` is reused from file to file.
  Input(const std::string& path, std::string& buffer);

  // The first few MiB, before anything else is asked for.
  [[nodiscard]] std::string_view start() const { return buffer_; }
  [[nodiscard]] bool has_more() const { return !at_end_; }

  [[nodiscard]] int descriptor() const { return file_.get(); }

  std::string_view whole();
  // Whole lines, from the start on. Empty at the end.
  std::string_view next_piece();
  // The same, for bytes that are no text.
  std::string_view next_bytes();

 private:
  void read_up_to(std::size_t size);

  Descriptor file_;
  std::string& buffer_;
  std::size_t file_size_ = 0;  // 0 for a pipe.
  std::size_t given_ = 0;      // Of the buffer, as the last piece.
  std::size_t total_ = 0;
  bool at_end_ = false;
};

// All of it, into `bytes`.
inline void read_input(const std::string& path, std::string& bytes) { Input{path, bytes}.whole(); }

}  // namespace ddpdiag
