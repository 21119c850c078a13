#include "tool/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <memory>
#include <utility>

#include "tool/bundle/seals.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// A reader parses one part at a time, so this bounds its working memory.
constexpr std::size_t processes_per_part = 1024;
// Up to this many hosts each has a part of its own, and damage to one costs no other.
constexpr std::size_t least_parts = 64;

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

}  // namespace

std::string make_bundle(std::span<const Snapshot> snapshots) {
  ArchiveWriter archive{archive_write_set_format_ustar, archive_write_add_filter_none};
  archive.add("manifest.json",
              fmt::format("{},\"version\":{},\"writer\":\"ddpdiag {}\",\"snapshots\":{}}}\n",
                          manifest_signature, bundle_version, DDPDIAG_VERSION, snapshots.size()));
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
