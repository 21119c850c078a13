#include "tool/report/escape.h"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <cstdint>

namespace ddpdiag {
namespace {

struct Character {
  std::uint32_t code = 0;
  std::size_t length = 0;  // 0 when the first byte starts no well-formed character.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return {};
  std::uint32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return {};
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr std::array<std::uint32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, length};
}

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

std::string percent_encoded(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("%{:02X}", c);
    }
  }
  return out;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = first_character(text).length;
    out += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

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

std::string escape_markup(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'') {
      out += fmt::format("&#{};", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out;
}

std::string escape_markdown(std::string_view text) {
  constexpr std::string_view special = "\\`*_[]<>|&~#!$@";
  const std::string line = printable(text);
  std::string out;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const auto alphanumeric = [&](std::size_t at) {
      return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
    };
    const char c = line[i];
    const bool inside_word = c == '_' && alphanumeric(i - 1) && alphanumeric(i + 1);
    const bool starts_block = i == 0 && (c == '-' || c == '+' || c == '=');
    const bool starts_link = line.compare(i, 3, "://") == 0;
    const bool is_special = special.find(c) != std::string_view::npos && !inside_word;
    if (starts_block || starts_link || is_special) out += '\\';
    out += c;
  }
  return out;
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

std::string escape_workflow_message(std::string_view lines) {
  std::string out;
  for (auto end = lines.find('\n'); end != std::string_view::npos; end = lines.find('\n')) {
    out += percent_encoded(printable(lines.substr(0, end)), "%") + "%0A";
    lines.remove_prefix(end + 1);
  }
  return out + percent_encoded(printable(lines), "%");
}

std::string escape_workflow_property(std::string_view text) {
  return percent_encoded(printable(text), "%:,");
}

}  // namespace ddpdiag
