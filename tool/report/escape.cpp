#include "tool/report/escape.h"

#include <fmt/core.h>

#include <cctype>

namespace ddpdiag {
namespace {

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
