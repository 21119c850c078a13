#include "tool/import/log/lines.h"

#include <iconv.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "tool/import/scan.h"
#include "tool/import/text/exports.h"
#include "tool/system/parallel.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_line = LineSplitter::max_line;

bool is_digit_at(std::string_view text, std::size_t at) {
  return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

// Visits each row that is not empty, until `visit` returns false.
void for_each_row(std::string_view text, auto visit) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    while (!line.empty()) {
      const std::string_view row = line.substr(0, line.find('\r'));
      line.remove_prefix(std::min(row.size() + 1, line.size()));
      if (!row.empty() && !visit(row)) return;
    }
  }
}

// The result may point into `buffer`.
std::string_view without_codes(std::string_view row, std::string& buffer) {
  constexpr std::string_view copied_space = "\xc2\xa0";  // From a web page.
  if (row.find('\x1b') == npos && row.find('\0') == npos && !holds(row, copied_space)) return row;
  const std::string plain = without_escape_codes(row);
  buffer.clear();
  for (std::size_t at = 0; at < plain.size(); ++at) {
    // Buildkite's timestamps and a terminal's titles and links run up to a bell.
    if (const std::size_t bell =
            plain[at] == '\x1b' ? std::string_view{plain}.substr(at, 256).find('\a') : npos;
        bell != npos) {
      at += bell;
      continue;
    }
    const bool is_space = std::string_view{plain}.substr(at).starts_with(copied_space);
    if (plain[at] != '\0') buffer += is_space ? ' ' : plain[at];
    at += is_space ? 1 : 0;
  }
  return buffer;
}

struct StampedRow {
  std::string_view text;
  bool is_partial = false;
};

// CI runners and Kubernetes put "2026-03-12T10:20:30.1Z " before each row, also a wrapped one.
// The files of its container runtime add "stderr F ", or P for a part of a long line.
StampedRow without_stamp(std::string_view row) {
  const std::size_t year = row.starts_with('[') ? 1 : 0;
  if (row.size() < year + 20 || row[year + 4] != '-' || row[year + 10] != 'T') return {row};
  std::size_t end = row.find(year == 0 ? ' ' : ']');
  if (end == npos || end < year + 19 || !is_digit_at(row, year) || end > 40 ||
      row.find_first_not_of("0123456789-:.,+TZ", year) != end)
    return {row};
  if (row.substr(end).starts_with("] ")) ++end;
  row.remove_prefix(end + 1);
  constexpr std::size_t tag_size = std::string_view{"stderr F "}.size();
  const bool has_tag = (row.starts_with("stdout ") || row.starts_with("stderr ")) &&
                       row.size() >= tag_size && row[tag_size - 1] == ' ';
  return has_tag ? StampedRow{row.substr(tag_size), row[tag_size - 2] == 'P'} : StampedRow{row};
}

Wrapping wrapping_of_start(std::string_view text) {
  constexpr std::size_t rows_to_judge = 4000;
  std::vector<std::string> rows;
  std::string buffer;
  for_each_row(text, [&](std::string_view row) {
    rows.emplace_back(without_stamp(without_codes(row.substr(0, 4096), buffer)).text);
    if (rows.back().empty()) rows.pop_back();
    return rows.size() < rows_to_judge;
  });
  return wrapping_of(rows);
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

void split_at_labels(std::string_view line, auto visit) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  if (line.empty()) return;
  Label label = find_label(line, 0);
  std::string_view prefix = line.substr(0, label.begin);
  // Anything much longer than a label or a time is a line whose end was not yet written.
  constexpr std::size_t max_prefix = 120;
  if (prefix.size() > max_prefix || label.begin == npos)
    visit(LogLine{.text = std::exchange(prefix, {}).substr(0, max_line)});
  while (label.begin != npos) {
    const Label next = find_label(line, label.end);
    std::string_view text = line.substr(label.end, std::min(next.begin - label.end, max_line));
    if (text.starts_with(' ')) text.remove_prefix(1);
    visit(LogLine{label.rank, prefix, text});
    label = next;
  }
}

// Where the row that holds that place begins, and where the next one does.
std::size_t row_start(std::string_view text, std::size_t at) {
  const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
  const std::string_view before = text.substr(0, at);
  return before.rend() - std::find_if(before.rbegin(), before.rend(), is_break);
}

std::size_t row_end(std::string_view text, std::size_t at) {
  // A progress bar may go on for megabytes without a line feed.
  constexpr std::size_t stride = 1024;
  for (; at < text.size(); at += stride) {
    const std::string_view part = text.substr(at, stride);
    const std::size_t feed = part.find('\n');
    const std::size_t end = std::min(feed, part.substr(0, feed).find('\r'));
    if (end != npos) return at + end + 1;
  }
  return text.size();
}

// Where the next wanted line has its mark, or the text's size. RE2 takes a byte at a time, so a
// stretch that has begun without any is shared among the cores.
std::size_t next_mark(std::string_view text, Attention attention) {
  const std::size_t cores = usable_cores();
  const auto search = [=](std::size_t from, std::size_t to) {
    const std::size_t mark = find_wanted(text.substr(from, to - from), attention);
    return mark == npos ? text.size() : from + mark;
  };
  std::size_t end = row_end(text, 64 << 10);
  std::size_t mark = search(0, end);
  while (mark == text.size() && end < text.size()) {
    const std::size_t share = std::min<std::size_t>((text.size() - end) / cores, 2 << 20);
    std::vector<std::size_t> bounds{end};
    while (bounds.size() <= cores && end < text.size())
      bounds.push_back(end = row_end(text, end + share));
    std::vector<std::size_t> marks(bounds.size() - 1);
    in_parallel(marks.size(),
                [&](std::size_t at) { marks[at] = search(bounds[at], bounds[at + 1]); });
    mark = std::ranges::min(marks);
  }
  return mark;
}

// "10:20:30", "10.123", or a count of seconds since 1970.
bool is_time(std::string_view word) {
  constexpr std::size_t unix_digits = 10;
  std::size_t digits = 0;
  for (std::size_t i = 0; i < word.size(); ++i) {
    const bool separates = (word[i] == ':' || word[i] == '.') && digits > 0;
    if (separates && is_digit_at(word, i + 1) && is_digit_at(word, i + 2)) return true;
    digits = is_digit_at(word, i) ? digits + 1 : 0;
    if (digits == unix_digits) return true;
  }
  return false;
}

}  // namespace

void LineSplitter::add(std::string_view piece) {
  if (!wrapping_) {
    // A short log is often a copy, in which spaces or colours may have broken the marks.
    constexpr std::size_t read_in_full = 256 << 10;
    const std::string_view start = piece.substr(0, row_end(piece, read_in_full));
    const auto exported = records_ == Records::json ? text_of_json_lines(start) : std::nullopt;
    wrapping_ = wrapping_of_start(exported ? exported->text : start);
    add_rows(start);
    piece.remove_prefix(start.size());
  }
  if (wrapping_->width > 0) return add_rows(piece);
  add_wanted(piece);
}

void LineSplitter::add_wanted(std::string_view text) {
  // After a long gap its last lines are read too, for the latest progress.
  constexpr std::size_t long_gap = 32 << 10;
  constexpr std::size_t end_of_gap = 2 << 10;
  while (!text.empty()) {
    if (is_partial_ || attention_ == Attention::all) {
      const std::size_t end = row_end(text, 0);
      add_rows(text.substr(0, end));
      text.remove_prefix(end);
      continue;
    }
    const std::size_t mark = next_mark(text, attention_);
    // The row before may be a heading, such as "=== rank 3 ===".
    const std::size_t row = row_start(text, mark);
    const std::size_t lead = std::min(row, mark > long_gap || mark == text.size() ? end_of_gap : 2);
    const std::size_t start = row_start(text, row - lead);
    const std::size_t end = row_end(text, mark);
    has_gap_ |= start > 0;
    add_rows(text.substr(start, end - start));
    text.remove_prefix(end);
  }
}

void LineSplitter::add_rows(std::string_view text) {
  const auto exported = records_ == Records::json ? text_of_json_lines(text) : std::nullopt;
  for_each_row(exported ? exported->text : text, [&](std::string_view raw) {
    const auto [row, is_partial] = without_stamp(without_codes(raw, buffer_));
    if (!row.empty()) add_row(row, is_partial);
    return true;
  });
}

void LineSplitter::add_line(std::string_view line) {
  split_at_labels(line, [&](LogLine part) {
    part.follows_gap = std::exchange(has_gap_, false);
    attention_ = visit_(part);
  });
}

void LineSplitter::add_row(std::string_view row, bool is_partial) {
  const Wrapping wrapping = wrapping_.value_or(Wrapping{});
  if (!line_.empty()) {
    const std::string_view last = std::string_view{line_}.substr(last_row_);
    const bool goes_on = is_partial_ || wrapping.continues(line_, last, row);
    if (!goes_on || line_.size() > max_line) {
      finish();
    } else if (!is_partial_) {
      line_ += wrapping.gap_after(last);
    }
  }
  is_partial_ = is_partial;
  if (line_.empty() && wrapping.width == 0 && !is_partial) return add_line(row);
  last_row_ = line_.size();
  line_ += row;
  if (wrapping.width == 0 && !is_partial) finish();
}

void LineSplitter::finish() {
  add_line(line_);
  line_.clear();
}

std::string_view without_prefix(std::string_view line, std::size_t position) {
  std::size_t start = 0;
  std::size_t word = 0;
  for (std::size_t at = 0; at < std::min(position, line.size()); ++at) {
    const bool is_space = line[at] == ' ' || line[at] == '\t';
    const bool ends_label = std::string_view{":]>)|\t"}.find(line[at]) != npos &&
                            !is_digit_at(line, at + 1) && !line.substr(0, at).ends_with("rror");
    if (ends_label || (is_space && is_time(line.substr(word, at - word)))) start = at + 1;
    if (is_space) word = at + 1;
  }
  // The text that was found may begin with a space.
  while (start < position && line[start] == ' ') ++start;
  return line.substr(start);
}

std::string writer_of(std::string_view prefix) {
  std::string writer;
  while (!(prefix = trimmed(prefix)).empty()) {
    const std::string_view word = up_to_any(prefix, " \t");
    if (!is_time(word)) writer += word;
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
