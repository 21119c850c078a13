#include "tool/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "tool/bundle/seals.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"
#include "tool/system/version.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

// A reader parses one part at a time, so this bounds its working memory.
constexpr std::size_t processes_per_part = 1024;
// Up to this many hosts each has a part of its own, and damage to one costs no other.
constexpr std::size_t least_parts = 64;
constexpr std::size_t max_manifest_bytes = 4096;

class ArchiveWriter {
 public:
  ArchiveWriter(int (*set_format)(archive*), int (*add_filter)(archive*)) {
    const auto append = [](archive*, void* bytes, const void* data, std::size_t size) {
      static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size);
      return static_cast<la_ssize_t>(size);
    };
    check(set_format(archive_.get()));
    check(add_filter(archive_.get()));
    check(archive_write_set_bytes_per_block(archive_.get(), 0));
    check(archive_write_open(archive_.get(), &bytes_, nullptr, append, nullptr));
  }

  void add(const std::string& name, std::string_view content) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry{archive_entry_new(),
                                                                              archive_entry_free};
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(content));
    check(archive_write_header(archive_.get(), entry.get()));
    check(archive_write_data(archive_.get(), content.data(), content.size()));
    check(archive_write_finish_entry(archive_.get()));
  }

  // What was written since the last call.
  std::string take() { return std::exchange(bytes_, {}); }

  std::string finish() {
    check(archive_write_close(archive_.get()));
    return take();
  }

 private:
  void check(la_ssize_t result) const {
    if (result >= 0) return;
    const char* cause = archive_error_string(archive_.get());
    throw Error{fmt::format("cannot make the bundle: {}", cause ? cause : "libarchive failed")};
  }

  std::string bytes_;
  std::unique_ptr<archive, decltype(&archive_write_free)> archive_{archive_write_new(),
                                                                   archive_write_free};
};

std::string zstd_frame(std::string_view bytes) {
  ArchiveWriter frame{archive_write_set_format_raw, archive_write_add_filter_zstd};
  frame.add("frame", bytes);
  return frame.finish();
}

std::string manifest_text(std::size_t snapshots, const Manifest& manifest) {
  std::string text = fmt::format(R"({},"version":{},"writer":"ddpdiag {}","snapshots":{})",
                                 manifest_signature, bundle_version, build_version, snapshots);
  if (!manifest.checksums.empty())
    text += ",\"crc32\":" + nlohmann::json(manifest.checksums).dump();
  if (!manifest.verdict.empty()) text += ",\"verdict\":" + json_string(manifest.verdict);
  if (!manifest.subject.empty()) text += ",\"subject\":" + json_string(manifest.subject);
  return text + "}\n";
}

// The start of an archive's first member.
std::string first_member(std::string_view bytes) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader{archive_read_new(),
                                                                      archive_read_free};
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK ||
      archive_read_next_header(reader.get(), &entry) != ARCHIVE_OK)
    return "";
  std::array<char, max_manifest_bytes> text{};
  const la_ssize_t size = archive_read_data(reader.get(), text.data(), text.size());
  return {text.data(), static_cast<std::size_t>(std::max<la_ssize_t>(size, 0))};
}

}  // namespace

Manifest parse_manifest(std::string_view text) try {
  const auto json = nlohmann::json::parse(text.substr(0, max_manifest_bytes));
  return {json.value("crc32", decltype(Manifest::checksums){}), json.value("verdict", ""),
          json.value("subject", "")};
} catch (const nlohmann::json::exception&) {
  return {};
}

std::optional<Manifest> read_manifest(const std::string& path) {
  const std::string start = read_file(path, 1 << 20).value_or("");
  const std::string text = first_member(start);
  if (!text.starts_with(manifest_signature) && !starts_sealed(start)) return std::nullopt;
  return parse_manifest(text);
}

std::string make_bundle(std::span<const Snapshot> snapshots, const Manifest& manifest) {
  ArchiveWriter archive{archive_write_set_format_ustar, archive_write_add_filter_none};
  archive.add("manifest.json", manifest_text(snapshots.size(), manifest));
  std::vector<std::string> frames;
  const std::size_t most = (snapshots.size() + least_parts - 1) / least_parts;
  for (int part = 0; !snapshots.empty(); ++part) {
    frames.push_back(zstd_frame(archive.take()));
    std::size_t count = 0;
    for (std::size_t processes = 0;
         count < std::min(most, snapshots.size()) && processes < processes_per_part;) {
      processes += snapshots[count++].processes.size();
    }
    archive.add(fmt::format("snapshots/{:05}.json", part),
                snapshots_to_json(snapshots.first(count)) + '\n');
    snapshots = snapshots.subspan(count);
  }
  frames.push_back(zstd_frame(archive.finish()));
  return seal_frames(frames);
}

}  // namespace ddpdiag
