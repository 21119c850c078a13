// The one parser of Python's tracebacks: those in a process's own stderr, and those in a log, where
// lines have any prefix and the tracebacks of several ranks are interleaved.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/rank_set.h"
#include "analyzers/model/stack.h"

namespace ddpdiag {

inline constexpr std::string_view traceback_start = "Traceback (most recent call last):";
inline constexpr std::size_t max_frames = 256;
inline constexpr std::size_t max_path = 1024;

// `File "train.py", line 12, in main`, or faulthandler's `line 12 in main`.
std::optional<Frame> python_frame(std::string_view text);

// What the text shows to have become of an exception.
enum class Fate : std::uint8_t {
  unknown,
  uncaught,
  caught,  // The program printed it. It may have gone on, or exited.
  survived,
  ended_thread,
};

struct Traceback {
  std::string text;  // "KeyError: 'Dog'".
  Stack stack;
  Rank rank = -1;
  bool inferred = false;  // The rank is the one that a launcher named before it.
  Fate fate = Fate::unknown;
  bool is_chained = false;  // It came of the one before.
  bool is_bare = false;     // Only its last line was seen.
  bool is_quoted = false;   // By a launcher, as the reason for a rank's end.
};

class TracebackParser {
 public:
  // Gives what is equal in the prefixes of one writer's lines.
  using WriterOf = std::string (*)(std::string_view prefix);

  // Without `writer_of`, the lines are those of one process and have no prefix.
  explicit TracebackParser(WriterOf writer_of = nullptr) : writer_of_{writer_of} {}

  // Whether the line is part of a traceback. `label` is PyTorch's "[rank3]:" before it.
  bool read(std::string_view text, std::optional<Rank> label = {});
  // The traceback that the last line completed.
  std::optional<Traceback> take();
  // A launcher quotes the traceback of that rank, in lines with this prefix.
  void begin_quoted(std::string_view prefix, Rank rank);

 private:
  struct Line {
    std::string_view text;
    std::optional<Rank> rank;
  };
  struct Open {
    Traceback traceback;
    int unfinished = 0;      // Of ranks that write at once with one prefix.
    std::size_t column = 0;  // Where an exception's name starts.
    std::vector<Frame> frames;
    std::uint64_t last_line = 0;
  };
  // What a line before a traceback says of it.
  struct Announced {
    std::optional<Rank> rank;
    Fate fate = Fate::unknown;
    bool is_chained = false;
    std::uint64_t line = 0;
  };

  [[nodiscard]] std::string key_of(const Line& line, std::size_t column) const;
  Open* find(const Line& line, std::size_t column);
  Open& begin(const Line& line, std::size_t column);
  bool read_frame(const Line& line);
  bool read_announcement(const Line& line);
  bool read_exception(const Line& line);
  bool read_exception_in_log(const Line& line);
  void complete(Open& open, std::string_view text);

  WriterOf writer_of_;
  std::map<std::string, Open> open_;     // By label and writer.
  std::map<Rank, Announced> announced_;  // By label, or -1.
  std::optional<Traceback> completed_;
  std::uint64_t lines_ = 0;
  std::uint64_t after_frame_ = 0;  // The number of the line after the latest frame.
  std::uint64_t after_colon_ = 0;  // And after an exception whose message ends with a colon.
};

}  // namespace ddpdiag
