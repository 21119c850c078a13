// The private folder in which a command's processes make their rings.
#pragma once

#include <string>
#include <vector>

#include "tool/system/file.h"

namespace ddpdiag {

// Where such folders are made: DDPDIAG_TMPDIR, else /dev/shm if it has room to spare, else the
// temporary folder. A container's small /dev/shm is left to NCCL and the DataLoader.
std::string ring_folder_parent();

// This user's folders whose `run` was killed. Those that are over a day old, and whose processes
// have ended, are removed instead.
std::vector<std::string> abandoned_ring_folders();

// Removed, with all that is in it, on destruction.
class RingFolder {
 public:
  // Throws Error.
  RingFolder();
  RingFolder(const RingFolder&) = delete;
  ~RingFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  // Leaves it to be found by `attach`, and removed in time.
  void abandon() { path_.clear(); }

 private:
  std::string path_;
  Descriptor lock_;  // Held while this `run` lives.
};

}  // namespace ddpdiag
