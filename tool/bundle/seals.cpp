#include "tool/bundle/seals.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace ddpdiag {
namespace {

using namespace std::string_view_literals;

// A skippable frame's magic number and length, then our own mark.
constexpr std::string_view seal_signature = "\x5d\x2a\x4d\x18\x28\0\0\0ddpdiag1"sv;

struct Seal {
  char signature[16];
  std::uint64_t offset;  // Its own. It tells a bundle from a file that only holds one.
  std::uint64_t frame_size;
  std::uint64_t frame_count;
  std::uint32_t frame_index;
  std::uint32_t crc32;  // Of the frame, and of the seal up to here.
};
static_assert(sizeof(Seal) == 8 + 0x28 && std::endian::native == std::endian::little);

std::uint32_t checksum(std::string_view frame, const Seal& seal) {
  return checksum_of({reinterpret_cast<const char*>(&seal), offsetof(Seal, crc32)},
                     checksum_of(frame));
}

// Each with the place at which it was found.
std::vector<std::pair<std::size_t, Seal>> find_seals(std::string_view bytes) {
  std::vector<std::pair<std::size_t, Seal>> seals;
  for (auto at = bytes.find(seal_signature); at != bytes.npos && bytes.size() - at >= sizeof(Seal);
       at = bytes.find(seal_signature, at + sizeof(Seal))) {
    std::memcpy(&seals.emplace_back(at, Seal{}).second, bytes.data() + at, sizeof(Seal));
  }
  return seals;
}

bool has_seal_in_place(std::string_view bytes) {
  return std::ranges::any_of(find_seals(bytes),
                             [](const auto& found) { return found.first == found.second.offset; });
}

}  // namespace

std::uint32_t checksum_of(std::string_view bytes, std::uint32_t before) {
  return static_cast<std::uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::string seal_frames(std::span<const std::string> frames) {
  std::string bytes;
  for (std::uint32_t index = 0; index < frames.size(); ++index) {
    bytes += frames[index];
    Seal seal{{}, bytes.size(), frames[index].size(), frames.size(), index};
    seal_signature.copy(seal.signature, sizeof seal.signature);
    seal.crc32 = checksum(frames[index], seal);
    bytes.append(reinterpret_cast<const char*>(&seal), sizeof seal);
  }
  return bytes;
}

bool starts_sealed(std::string_view bytes) { return has_seal_in_place(bytes.substr(0, 4096)); }

std::optional<CheckedFrames> check_seals(std::string_view bytes) {
  if (!has_seal_in_place(bytes)) return std::nullopt;
  CheckedFrames checked;
  std::size_t searched = 0;  // No byte is summed twice, whatever the seals claim.
  std::uint32_t next_index = 0;
  for (const auto& [at, seal] : find_seals(bytes)) {
    const std::size_t room = at - std::exchange(searched, at + sizeof seal);
    if (seal.frame_size > room || seal.frame_index < next_index) continue;
    const std::string_view frame = bytes.substr(at - seal.frame_size, seal.frame_size);
    if (checksum(frame, seal) != seal.crc32) continue;
    checked.whole += frame;
    checked.count = seal.frame_count;
    ++checked.whole_count;
    next_index = seal.frame_index + 1;
  }
  checked.is_damaged = checked.whole_count != checked.count ||
                       checked.whole.size() + checked.whole_count * sizeof(Seal) != bytes.size();
  return checked;
}

}  // namespace ddpdiag
