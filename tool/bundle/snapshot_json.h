// Snapshots as one line of versioned JSON: what `collect` prints and a bundle holds. The format is
// described in docs/formats.md.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

inline constexpr int bundle_version = 1;
inline constexpr int document_version = 2;
// Every document starts with this, so that it is recognised without being parsed.
inline constexpr std::string_view snapshots_signature = R"({"format":"ddpdiag-snapshots")";

inline constexpr int max_world_size = 1 << 20;
// Shared tables let a small document describe much more data. These bound it, in bytes of memory.
inline constexpr std::size_t expansion_always_allowed = std::size_t{4} << 30;
inline constexpr std::size_t max_expanded_size = std::size_t{16} << 30;

// Without a line end. Invalid UTF-8 becomes U+FFFD. Secrets are not removed: see redact.h.
std::string snapshots_to_json(std::span<const Snapshot> snapshots);
inline std::string snapshot_to_json(const Snapshot& snapshot) {
  return snapshots_to_json({&snapshot, 1});
}

// Throws Error for a format that is newer than this program.
void check_version(std::uint64_t version, int newest);

class ListPool;

// What is shared between documents is held once, and one limit is for all of them together.
class SnapshotReader {
 public:
  SnapshotReader();
  ~SnapshotReader();

  // Missing fields keep their defaults, and unknown ones are ignored. Throws Error.
  std::vector<Snapshot> read(std::string_view text);
  // A large file may expand to more than a small one.
  void allow_for(std::size_t file_size);
  // For a trace from another source.
  void share(Trace& trace);

 private:
  std::size_t limit_ = expansion_always_allowed;
  std::size_t allowance_ = limit_;
  std::unique_ptr<ListPool> lists_;
};

inline std::vector<Snapshot> snapshots_from_json(std::string_view text) {
  return SnapshotReader{}.read(text);
}

// The documents in the output of `collect`, which may also hold a login banner or srun's labels.
std::vector<std::string_view> documents_in(std::string_view output);

}  // namespace ddpdiag
