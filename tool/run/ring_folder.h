// The private folder in which a command's processes make their rings.
#pragma once

#include <string>

#include "tool/system/file.h"

namespace ddpdiag {

// Where such folders are made: DDPDIAG_TMPDIR, else /dev/shm if it has room to spare, else the
// temporary folder. A container's small /dev/shm is left to NCCL and the DataLoader.
std::string ring_folder_parent();

// Removed, with all that is in it, on destruction.
class RingFolder {
 public:
  // Throws Error. Also removes the folders that a killed `run` of this user left over a day ago.
  RingFolder();
  RingFolder(const RingFolder&) = delete;
  ~RingFolder();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor lock_;  // Held while this `run` lives.
};

}  // namespace ddpdiag
