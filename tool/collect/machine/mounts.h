// File systems that are full or do not answer, and the threads that sleep in them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/system/io_process.h"

namespace ddpdiag {

struct Mount {
  std::string point;
  std::string type;
  std::string device;  // "0:36". Mounts of one file system share it.
  bool is_writable = false;
};

// From the text of /proc/PID/mountinfo, without those that later mounts hide.
std::vector<Mount> parse_mounts(std::string_view text);

class MountMonitor {
 public:
  // A close look also asks the file systems in which threads are stuck whether they answer.
  std::vector<Reading> stuck_threads(std::span<const Process> processes, bool is_close);

  // The local ones, as that process sees them.
  std::vector<Reading> full_disks(int pid);

 private:
  struct Sleep {
    std::uint64_t count = 0;  // Of the thread's sleeps so far.
    Seconds since = 0;
  };

  bool answers(int pid, const std::string& path, const std::string& mount);

  std::map<int, Sleep> sleeps_;              // By thread.
  std::map<std::string, IoProcess> probes_;  // By mount point.
  IoProcess disk_probe_;
};

}  // namespace ddpdiag
