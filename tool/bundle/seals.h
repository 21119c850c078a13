// A bundle's checksums. Each member is a zstd frame of its own, followed by a seal: a frame that
// zstd skips. So any tool opens a bundle, and damage costs only the members that it touches.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ddpdiag {

// CRC-32. `before` is that of the bytes that came first.
std::uint32_t checksum_of(std::string_view bytes, std::uint32_t before = 0);

// The frames, each with its seal.
std::string seal_frames(std::span<const std::string> frames);

// By its first kilobytes, even if they are damaged.
bool starts_sealed(std::string_view bytes);

struct CheckedFrames {
  std::string whole;      // The frames that match their seals.
  std::size_t count = 0;  // Of all frames that were sealed; 0 if no seal is left to tell.
  std::size_t whole_count = 0;
  bool is_damaged = false;
};

// Nothing for a file without seals, as older bundles are.
std::optional<CheckedFrames> check_seals(std::string_view bytes);

}  // namespace ddpdiag
