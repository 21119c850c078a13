// Snapshots as one line of versioned JSON: what `collect` prints and a bundle holds. The format is
// described in docs/formats.md.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

inline constexpr int format_version = 1;
// Every document starts with this, so that it is recognised without being parsed.
inline constexpr std::string_view snapshots_signature = R"({"format":"ddpdiag-snapshots")";

inline constexpr int max_world_size = 1 << 20;
// Shared tables let a small document describe much more data. This bounds it, in bytes of memory.
inline constexpr std::size_t max_expanded_size = std::size_t{4} << 30;

// Without a line end. Invalid UTF-8 becomes U+FFFD. Secrets are not removed: see redact.h.
std::string snapshots_to_json(std::span<const Snapshot> snapshots);
inline std::string snapshot_to_json(const Snapshot& snapshot) {
  return snapshots_to_json({&snapshot, 1});
}

// Throws Error for a format that is newer than this program.
void check_version(std::uint64_t version);

// Missing fields keep their defaults, and unknown ones are ignored. Throws Error. The memory that
// the result takes is subtracted from `allowance`.
std::vector<Snapshot> snapshots_from_json(std::string_view text, std::size_t& allowance);
inline std::vector<Snapshot> snapshots_from_json(std::string_view text) {
  std::size_t allowance = max_expanded_size;
  return snapshots_from_json(text, allowance);
}

}  // namespace ddpdiag
