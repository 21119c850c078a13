// Turns rings into the model. A ring is untrusted, and may be written while it is read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A call site without Python: frame 0 of Trace::sites[site] has the library as its file.
struct NativeSite {
  SiteId site = 0;
  std::uint64_t address = 0;  // The return address, less the library's load bias.
};

struct RecordedProcess {
  // What the ring knows: pid and parent_pid as the process saw them, started_at, forked, command,
  // directory, environment, ending, sent_signal, printed, trace, idle, gaps, and the threads
  // that have communicated or wait (tid, wait, communicates).
  Process process;
  std::uint64_t pid_namespace = 0;  // The inode of /proc/self/ns/pid.
  std::uint64_t start_ticks = 0;    // Field 22 of /proc/self/stat: tells a reused pid apart.
  bool replaced = false;            // It called exec: the pid now runs another program.
  std::vector<NativeSite> native_sites;
};

struct RingImage;
RecordedProcess read_ring(const RingImage& image);

// A ring that moves is seldom judged, and checking it would only cost time.
enum class DamageCheck : std::uint8_t { never, when_still, always };

// Every ring in `folder`. One that cannot be read, or is damaged, adds a sentence to `gaps`.
std::vector<RecordedProcess> read_rings(const std::string& folder, std::vector<std::string>& gaps,
                                        DamageCheck check = DamageCheck::when_still);

std::string gap_of_damaged_ring(const std::string& path, std::string_view cause);
bool tells_of_damaged_ring(const std::vector<std::string>& gaps);

}  // namespace ddpdiag
