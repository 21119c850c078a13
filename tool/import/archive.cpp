#include "tool/import/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "tool/bundle/seals.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/import/files.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t max_ratio = 1000;
constexpr std::size_t always_allowed = 256 << 20;
constexpr std::size_t header_size = 512;

using Archive = std::unique_ptr<archive, decltype(&archive_read_free)>;

[[noreturn]] void damaged(archive* reader) {
  const char* cause = archive_error_string(reader);
  throw Error{fmt::format("it is cut short or damaged ({})", cause ? cause : "no detail")};
}

void charge(std::size_t& allowance, std::size_t bytes) {
  if (bytes > allowance) {
    throw Error{fmt::format("it unpacks to more than {} times its size", max_ratio)};
  }
  allowance -= bytes;
}

Archive new_decompressor() {
  Archive reader{archive_read_new(), archive_read_free};
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_filter_lz4,
                             archive_read_support_filter_bzip2, archive_read_support_format_raw}) {
    support(reader.get());
  }
  return reader;
}

Archive open_archive(std::string_view bytes) {
  Archive reader = new_decompressor();
  for (const auto support : {archive_read_support_format_tar, archive_read_support_format_zip,
                             archive_read_support_format_empty}) {
    support(reader.get());
  }
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) < ARCHIVE_WARN) {
    damaged(reader.get());
  }
  return reader;
}

// False if the member ends early.
bool read_member(archive* reader, std::size_t& allowance, std::string& content) {
  constexpr std::size_t chunk = 1 << 16;
  for (content.clear();;) {
    const std::size_t size = content.size();
    if (size > max_file_size) {
      throw Error{fmt::format("it holds a file of more than {} GiB", max_file_size >> 30)};
    }
    content.resize(size + chunk);
    const la_ssize_t got = archive_read_data(reader, content.data() + size, chunk);
    content.resize(size + std::max<la_ssize_t>(got, 0));
    if (got <= 0) return got == 0;
    charge(allowance, got);
  }
}

void unpack_members(std::string_view bytes, std::size_t& allowance, const MemberVisitor& visit) {
  const Archive reader = open_archive(bytes);
  std::string content;
  for (bool any = false;;) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(reader.get(), &entry);
    if (status == ARCHIVE_EOF && !any) throw Error{"it unpacks to nothing"};
    if (status == ARCHIVE_EOF) return;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) damaged(reader.get());
    charge(allowance, header_size);
    const bool whole = read_member(reader.get(), allowance, content);
    const char* path = archive_entry_pathname(entry);
    const bool named = path != nullptr && archive_format(reader.get()) != ARCHIVE_FORMAT_RAW;
    if (!content.empty()) visit(named ? path : "", content);
    any |= !content.empty();
    if (!whole) damaged(reader.get());
  }
}

}  // namespace

bool is_packed(std::string_view bytes) {
  constexpr std::string_view signatures[] = {
      "\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ\0"sv, "\x04\x22\x4d\x18", "BZh", "PK\x03\x04"};
  return std::any_of(std::begin(signatures), std::end(signatures),
                     [&](std::string_view signature) { return bytes.starts_with(signature); }) ||
         (bytes.size() >= header_size && bytes.substr(257, 5) == "ustar") || starts_sealed(bytes);
}

std::size_t unpack_allowance(std::size_t file_size) {
  return std::max(always_allowed, max_ratio * file_size);
}

void unpack(std::string_view bytes, std::size_t& allowance, const MemberVisitor& visit) {
  const std::optional<CheckedFrames> checked = check_seals(bytes);
  if (!checked || !checked->is_damaged) return unpack_members(bytes, allowance, visit);
  bool has_snapshots = false;
  if (!checked->whole.empty()) {
    unpack_members(checked->whole, allowance,
                   [&](const std::string& name, std::string_view content) {
                     has_snapshots |= content.starts_with(snapshots_signature);
                     visit(name, content);
                   });
  }
  if (!has_snapshots)
    throw Error{"it is cut short or damaged: no part with snapshots matches its checksum"};
  const std::string loss =
      checked->whole_count >= checked->count
          ? "bytes were added to it, and left out"
          : fmt::format("only {} of its {} parts match their checksums, and the rest is left out",
                        checked->whole_count, checked->count);
  // So that every report that is made from what is left says so too.
  const Snapshot lost{.damaged = checked->whole_count < checked->count,
                      .gaps = {fmt::format("A bundle is damaged: {}.", loss)}};
  visit("", snapshot_to_json(lost));
  throw Error{"it is cut short or damaged: " + loss};
}

bool decompress(const std::function<std::string_view()>& next_piece,
                const std::function<bool(std::string_view)>& take) {
  struct Source {
    const std::function<std::string_view()>& next_piece;
    std::exception_ptr failure;  // It must not pass through libarchive.
  } source{next_piece};
  const auto pull = [](archive*, void* argument, const void** bytes) -> la_ssize_t {
    Source& from = *static_cast<Source*>(argument);
    try {
      const std::string_view piece = from.next_piece();
      *bytes = piece.data();
      return std::ssize(piece);
    } catch (...) {
      from.failure = std::current_exception();
      return -1;
    }
  };
  const Archive reader = new_decompressor();
  archive_entry* entry = nullptr;
  int status = archive_read_open(reader.get(), &source, nullptr, pull, nullptr);
  if (status >= ARCHIVE_WARN) status = archive_read_next_header(reader.get(), &entry);
  while (status == ARCHIVE_OK) {
    const void* bytes = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(reader.get(), &bytes, &size, &offset);
    if (status == ARCHIVE_OK && !take({static_cast<const char*>(bytes), size})) return true;
  }
  if (source.failure) std::rethrow_exception(source.failure);
  return status == ARCHIVE_EOF;
}

}  // namespace ddpdiag
