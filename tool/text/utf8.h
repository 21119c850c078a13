// Characters in text that may hold any bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ddpdiag {

struct Character {
  std::uint32_t code = 0;
  std::size_t length = 0;  // 0 when the first byte starts no well-formed character.
};

Character first_character(std::string_view text);

// Each byte that is not part of a well-formed character becomes U+FFFD.
std::string valid_utf8(std::string_view text);

}  // namespace ddpdiag
