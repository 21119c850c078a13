#include "tool/import/log/lines.h"

#include <iconv.h>

#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_line = 1 << 16;

void clean(std::string_view raw, std::string& line) {
  line = without_escape_codes(raw);
  std::erase(line, '\0');
  constexpr std::string_view copied_space = "\xc2\xa0";  // From a web page.
  for (auto at = line.find(copied_space); at != npos; at = line.find(copied_space, at))
    line.replace(at, copied_space.size(), " ");
  line.erase(line.find_last_not_of(" \t") + 1);
}

struct Label {
  std::size_t begin = npos;
  std::size_t end = npos;
  Rank rank = 0;
};

Label find_label(std::string_view line, std::size_t from) {
  for (auto at = line.find("[rank", from); at != npos; at = line.find("[rank", at + 1)) {
    const std::size_t close = line.find_first_not_of("0123456789", at + 5);
    if (close == npos || !line.substr(close).starts_with("]:")) continue;
    if (const auto rank = leading_rank(line.substr(at + 5, close - at - 5))) {
      return {at, close + 2, *rank};
    }
  }
  return {};
}

void split_at_labels(std::string_view line, const std::function<void(const LogLine&)>& visit) {
  Label label = find_label(line, 0);
  const std::string_view prefix = line.substr(0, label.begin);
  if (label.begin == npos) visit({.text = prefix.substr(0, max_line)});
  while (label.begin != npos) {
    const Label next = find_label(line, label.end);
    std::string_view text = line.substr(label.end, std::min(next.begin - label.end, max_line));
    if (text.starts_with(' ')) text.remove_prefix(1);
    visit({label.rank, prefix.substr(0, max_line), text});
    label = next;
  }
}

bool is_clock_time(std::string_view word) {
  const auto is_digit = [&](std::size_t at) { return word[at] >= '0' && word[at] <= '9'; };
  for (std::size_t i = 1; i + 2 < word.size(); ++i) {
    if ((word[i] == ':' || word[i] == '.') && is_digit(i - 1) && is_digit(i + 1) &&
        is_digit(i + 2)) {
      return true;
    }
  }
  return false;
}

}  // namespace

void for_each_line(std::string_view log, const std::function<void(const LogLine&)>& visit) {
  std::string line;
  while (!log.empty()) {
    const auto end =
        std::find_if(log.begin(), log.end(), [](char c) { return c == '\n' || c == '\r'; });
    const std::size_t length = end - log.begin();
    clean(log.substr(0, length), line);
    if (!line.empty()) split_at_labels(line, visit);
    log.remove_prefix(std::min(length + 1, log.size()));
  }
}

std::string writer_of(std::string_view prefix) {
  std::string writer;
  while (!(prefix = trimmed(prefix)).empty()) {
    const std::string_view word = up_to_any(prefix, " \t");
    if (!is_clock_time(word)) writer += word;
    prefix.remove_prefix(word.size());
  }
  return writer;
}

std::optional<std::string> from_utf16(std::string_view bytes) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return std::nullopt;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::nullopt;
  std::string text(bytes.size() * 3 / 2, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  // A unit that cannot be converted is skipped.
  while (iconv(converter, &in, &in_left, &out, &out_left) != 0 && in_left >= 2) {
    in += 2;
    in_left -= 2;
  }
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace ddpdiag
