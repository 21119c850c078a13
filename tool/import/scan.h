// Finding things in a line of text, wherever in the line they are.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

#include "analyzers/model/numbers.h"
#include "analyzers/model/words.h"
#include "tool/bundle/snapshot_json.h"

namespace ddpdiag {

inline constexpr auto npos = std::string_view::npos;

// What follows the first `marker`; empty if there is none.
inline std::string_view after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == npos ? std::string_view{} : text.substr(at + marker.size());
}

inline std::string_view up_to_any(std::string_view text, std::string_view characters) {
  // The member of that name calls memchr for each character.
  return {text.begin(), std::ranges::find_first_of(text, characters)};
}

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

// The last word before the first `marker`.
inline std::string_view word_before(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  text = at == npos ? std::string_view{} : trimmed(text.substr(0, at));
  return text.substr(text.find_last_of(" \t") + 1);
}

// Spaces before it are skipped. Numbers too large to add up safely are none.
inline std::optional<std::int64_t> logged_number(std::string_view text) {
  constexpr std::int64_t largest = std::int64_t{1} << 42;
  const auto number = number_at<std::int64_t>(trimmed(text));
  return number > -largest && number < largest ? number : std::nullopt;
}

inline std::optional<Rank> leading_rank(std::string_view text) {
  const std::int64_t number = logged_number(text).value_or(-1);
  if (number < 0 || number >= max_world_size) return std::nullopt;
  return static_cast<Rank>(number);
}

inline constexpr std::size_t max_host = 255;

inline bool is_host_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '.' || c == '_';
}

// For pids, exit codes and line numbers.
inline int leading_int(std::string_view text) {
  return static_cast<int>(std::clamp<std::int64_t>(logged_number(text).value_or(0), -255, 1 << 30));
}

}  // namespace ddpdiag
