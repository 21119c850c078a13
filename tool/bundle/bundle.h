// The bundle: one tar archive, compressed with zstd and sealed, that holds a manifest and every
// snapshot. It is described in docs/formats.md, and read like any other archive, by tool/import/.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

inline constexpr std::string_view bundle_file_name = "bundle.tar.zst";
inline constexpr std::string_view manifest_signature = R"({"format":"ddpdiag-bundle")";

// What a bundle says beside its snapshots.
struct Manifest {
  std::map<std::string, std::uint32_t> checksums;  // Of the reports beside it, by name.
  std::string verdict;
  std::string subject;  // Of a long wait.
};

// The archive's bytes. Secrets are not removed here: see redact.h. Throws Error.
std::string make_bundle(std::span<const Snapshot> snapshots, const Manifest& manifest = {});

// What it lacks, or has wrong, is empty.
Manifest parse_manifest(std::string_view text);
// Nothing if the file is no bundle.
std::optional<Manifest> read_manifest(const std::string& path);

}  // namespace ddpdiag
