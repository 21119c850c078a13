#include "tool/bundle/source_text.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "tool/bundle/random_text.h"
#include "tool/bundle/secret_patterns.h"

namespace ddpdiag {
namespace {

std::size_t indent_of(std::string_view line) {
  return std::min(line.find_first_not_of(" \t"), line.size());
}

bool is_condition(std::string_view line) {
  constexpr std::string_view keywords[] = {"if ", "elif ", "while ", "for ", "} else if "};
  line.remove_prefix(indent_of(line));
  return std::ranges::any_of(keywords,
                             [&](std::string_view word) { return line.starts_with(word); });
}

bool is_subscript(std::string_view before, std::string_view key, std::string_view after) {
  const char owner = before.size() > 2 ? before[before.size() - 3] : ' ';
  return (is_word_character(owner) || owner == ']' || owner == ')') &&
         before[before.size() - 2] == '[' && after.substr(0, 2).ends_with(']') &&
         std::ranges::all_of(key, is_word_character);
}

// Takes a file's lines in order, since a string or a comment may span several.
class SourceMasker {
 public:
  SourceMasker(bool is_python, KnownSecrets& secrets) : is_python_{is_python}, secrets_{secrets} {}

  void skip_lines() { closer_ = ""; }

  std::string masked(std::string_view line, bool is_quoted) {
    is_suspect_ = speaks_of_secrets(line);
    keeps_text_ = closer_.empty() && !is_suspect_ && (is_quoted || is_condition(line));
    std::string out{line.substr(0, indent_of(line))};
    for (std::string_view rest = line.substr(out.size()); !rest.empty();) {
      if (!closer_.empty()) {
        add_enclosed(out, rest);
      } else if (rest.starts_with(is_python_ ? "#" : "//")) {
        if (keeps_text_) return out + cleaned(rest);
        return out.erase(out.find_last_not_of(" \t") + 1);
      } else {
        const std::size_t length = std::max<std::size_t>(open(rest), 1);
        out += rest.substr(0, length);
        rest.remove_prefix(length);
      }
    }
    if (closer_.size() == 1 && !line.ends_with('\\')) closer_ = "";
    return out;
  }

 private:
  // The length of the quotes that `text` starts with, if any.
  std::size_t open(std::string_view text) {
    if (!is_python_ && text.starts_with("/*")) closer_ = "*/";
    for (const std::string_view quotes : {"'", "\"", "'''", "\"\"\""}) {
      if (text.starts_with(quotes) && (is_python_ || quotes.size() == 1)) closer_ = quotes;
    }
    return closer_.size();
  }

  void add_enclosed(std::string& out, std::string_view& rest) {
    std::size_t end = 0;
    while (end < rest.size() && !rest.substr(end).starts_with(closer_))
      end += rest[end] == '\\' ? 2 : 1;
    const std::string_view text = rest.substr(0, end);
    rest.remove_prefix(text.size());
    if (text.empty() || keeps_text_ || is_subscript(out, text, rest)) {
      out += cleaned(text);
    } else {
      if (is_suspect_ && looks_made_up(text)) secrets_.learn("", text);
      out += mask;
    }
    if (rest.empty()) return;
    out += closer_;
    rest.remove_prefix(std::exchange(closer_, "").size());
  }

  [[nodiscard]] std::string cleaned(std::string_view original) const {
    std::string text{original};
    secrets_.mask_all(text);
    mask_patterns(text);
    mask_random_words(text, {});
    for (auto word = text.begin(); word != text.end();) {
      const auto end = std::find_if_not(word, text.end(), is_word_character);
      const auto offset = word - text.begin();
      if (looks_made_up({word, end})) {
        word = text.replace(word, end, mask).begin() + offset;
      } else {
        word = end == word ? end + 1 : end;
      }
    }
    return text;
  }

  bool is_python_;
  KnownSecrets& secrets_;
  std::string_view closer_;  // What ends the string or comment that is open.
  bool is_suspect_ = false;
  bool keeps_text_ = false;
};

}  // namespace

void mask_source(std::string_view file, std::map<int, std::string>& lines,
                 const std::set<int>& quoted, KnownSecrets& secrets) {
  const std::string_view name = file.substr(file.rfind('/') + 1);
  SourceMasker masker{name.find(".py") != name.npos || name.find('.') == name.npos, secrets};
  for (std::int64_t next = 0; auto& [number, line] : lines) {
    if (std::exchange(next, std::int64_t{number} + 1) != number) masker.skip_lines();
    line = masker.masked(line, quoted.contains(number));
    secrets.mask_certain(line);
  }
}

}  // namespace ddpdiag
