// A private, consistent copy of a ring that may be written meanwhile.
//
// The file is read, never mapped: its owner could truncate it and so raise SIGBUS in a reader.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "inject/shared/ring_format.h"
#include "tool/system/file.h"

namespace ddpdiag {

// Records that were torn are left out.
struct RingImage {
  ring::Header header{};
  std::string command;
  std::string directory;
  std::string environment;
  std::string stderr_tail;  // Oldest first.
  std::string text;
  std::vector<ring::Frame> frames;
  std::vector<ring::Thread> threads;
  std::vector<ring::Fork> forks;
  std::vector<ring::Model> models;
  std::vector<ring::Count> site_counts;
  std::vector<ring::Count> channels;
  std::vector<ring::Group> groups;    // By slot; serial 0 for one that is not valid.
  std::vector<ring::Call> calls;      // Oldest first.
  std::vector<ring::Timing> timings;  // By slot. This and what follows are empty before version 3.
  std::uint64_t timed_calls = 0;      // Later calls were made after the timings were read.
  std::vector<ring::PaceMark> marks;  // In no order, and with repeats.
  std::vector<ring::SiteWait> site_waits;
  std::vector<ring::Split> splits;
  std::vector<std::int32_t> split_words;
  std::vector<std::uint64_t> secrets;  // This and what follows are empty before version 4.
  std::uint64_t network = 0;
  std::vector<ring::Venue> venues;  // By slot.
};

// What the sampler polls.
struct ProgramThread {
  int tid = 0;  // 0 before the first call.
  bool is_waiting = false;
};

// What the watcher polls: a few kilobytes.
struct RingCounters {
  ring::Header header{};
  struct Thread {
    int tid = 0;
    bool waits = false;
    std::uint64_t since = 0;  // When it last entered a call or a wait.
  };
  std::vector<Thread> threads;       // Those that wait, or have communicated.
  bool has_unfinished_call = false;  // Only the last call is looked at.
};

class RingFile {
 public:
  // Throws Error for a file that is not a whole ring of the folder's owner.
  explicit RingFile(const std::string& path);
  // For a copy, whoever owns it. `name` is for messages.
  RingFile(std::string name, Descriptor file) : path_{std::move(name)}, file_{std::move(file)} {}

  // False while its process is still writing the header.
  [[nodiscard]] bool is_ready() const;

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] RingImage image() const;
  [[nodiscard]] RingCounters progress() const;
  [[nodiscard]] ProgramThread program_thread() const;
  // What is held of the first `size` bytes of its stderr, oldest first.
  [[nodiscard]] std::string stderr_tail(std::uint64_t size) const;

 private:
  template <typename Item>
  std::vector<Item> read(std::size_t offset, std::size_t count) const;
  template <typename Item, typename Stamp>
  std::vector<Item> read_untorn(std::size_t offset, std::size_t count, Stamp stamp_of) const;
  [[nodiscard]] std::string read_text(std::size_t offset, std::size_t size) const;
  [[nodiscard]] ring::Header read_header() const;
  [[nodiscard]] std::vector<ring::Thread> read_threads() const;
  [[nodiscard]] std::vector<ring::Call> read_calls(std::uint64_t call_count) const;
  void read_pace(RingImage& image) const;
  void read_splits(RingImage& image) const;

  std::string path_;
  Descriptor file_;
};

// A bool with another value than 0 or 1 is undefined behaviour to read.
inline bool is_set(const bool& flag) { return *reinterpret_cast<const unsigned char*>(&flag) != 0; }

// The text of a fixed-size field, whether or not it is terminated.
template <std::size_t Size>
std::string text_of(const char (&field)[Size]) {
  const std::string_view all{field, Size};
  return std::string{all.substr(0, all.find('\0'))};
}

// The parts of `text` that are not empty.
std::vector<std::string> split_at(std::string_view text, char separator);

}  // namespace ddpdiag
