#include "tool/text/quoting.h"

#include <fmt/core.h>

namespace ddpdiag {
namespace {

// Controls, line separators, direction overrides, and the two characters that XML forbids.
bool is_unprintable(std::uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

// Spells out what a terminal would obey, and what would end the line.
std::string one_line(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (code == '\t') {
      out += ' ';
    } else if (code == '\n') {
      out += "\\n";
    } else if (length == 0 || (length == 1 && is_unprintable(code))) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (is_unprintable(code)) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out = one_line(text);
  if (const auto start = out.find_first_not_of(' ');
      start != std::string::npos && out.compare(start, 2, "::") == 0) {
    out.replace(start, 1, "\\x3a");
  }
  for (const std::string_view marker : {"##[", "##vso["}) {
    for (auto at = out.find(marker); at != std::string::npos; at = out.find(marker, at)) {
      out.replace(at + 1, 1, "\\x23");
    }
  }
  return out;
}

std::string json_string(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length == 0) {
      out += "\\ufffd";
    } else if (is_unprintable(code) || (code == '#' && out.back() == '#')) {
      out += code == '\n' ? "\\n" : fmt::format("\\u{:04x}", code);
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out + '"';
}

std::string shell_word(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos)
    return std::string{word};
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string{letter};
  return quoted + "'";
}

}  // namespace ddpdiag
