// What the readers need of a process, whether it is alive or only its core is left.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target_memory.h"
#include "tool/collect/proc/maps.h"
#include "tool/collect/proc/sleep_point.h"

namespace ddpdiag {

// Where we can open a file that the process has mapped, or else why not.
struct FoundFile {
  std::string path;
  std::string problem;
};

// A thread that is not running.
struct RestingThread {
  SleepPoint point;
  std::map<int, std::uint64_t> registers;  // Any others that are known, by their DWARF numbers.
  std::uint64_t times_slept = 0;

  bool operator==(const RestingThread&) const = default;
};

class Target : public MemorySource {
 public:
  [[nodiscard]] virtual int pid() const = 0;
  // It may change between two reads, and /proc knows more of it.
  [[nodiscard]] virtual bool is_live() const = 0;
  // The errno that keeps us from the process as a whole, or 0.
  virtual int denial() = 0;

  // How many bytes were read: fewer where the memory ends.
  virtual std::size_t read_some(Address address, std::span<char> bytes) = 0;
  // In the order of their addresses.
  virtual const std::vector<Mapping>& mappings() = 0;
  // The path of its program, as in its mappings.
  virtual std::string executable() = 0;
  virtual FoundFile file_of(const Mapping& mapping) = 0;
  // Nothing unless the path is known to name a file in the process's folder.
  virtual std::optional<std::string> absolute_path(std::string_view relative) = 0;

  virtual std::optional<RestingThread> at_rest(int tid) = 0;
  // The id that the process itself knows the thread by.
  virtual int inner_id(int tid) = 0;
  // glibc keeps this list inside its record of a thread. 0 if unknown.
  virtual Address robust_list(int tid) = 0;

  // The moment that it shows, and any Unix time, by the clock of its snapshot.
  [[nodiscard]] virtual Seconds now() const = 0;
  [[nodiscard]] virtual Seconds from_unix_time(Seconds time) const = 0;

  // Null if it is out of sight.
  virtual MemorySource* parent() = 0;
};

}  // namespace ddpdiag
