#include "tool/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <memory>

#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// A reader parses one part at a time, so this bounds its working memory.
constexpr std::size_t processes_per_part = 1024;

class ArchiveWriter {
 public:
  ArchiveWriter() {
    const auto append = [](archive*, void* bytes, const void* data, std::size_t size) {
      static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size);
      return static_cast<la_ssize_t>(size);
    };
    check(archive_write_set_format_ustar(archive_.get()));
    check(archive_write_add_filter_zstd(archive_.get()));
    check(archive_write_set_bytes_in_last_block(archive_.get(), 1));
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
  }

  std::string finish() {
    check(archive_write_close(archive_.get()));
    return std::move(bytes_);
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

}  // namespace

std::string make_bundle(std::span<const Snapshot> snapshots) {
  ArchiveWriter archive;
  archive.add("manifest.json",
              fmt::format("{},\"version\":{},\"writer\":\"ddpdiag {}\",\"snapshots\":{}}}\n",
                          manifest_signature, format_version, DDPDIAG_VERSION, snapshots.size()));
  for (int part = 0; !snapshots.empty(); ++part) {
    std::size_t count = 0;
    for (std::size_t processes = 0; count < snapshots.size() && processes < processes_per_part;) {
      processes += snapshots[count++].processes.size();
    }
    archive.add(fmt::format("snapshots/{:05}.json", part),
                snapshots_to_json(snapshots.first(count)) + '\n');
    snapshots = snapshots.subspan(count);
  }
  return archive.finish();
}

}  // namespace ddpdiag
