// A table with a column of messages: the one that its header names, or else the widest.
#include <csv.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "tool/import/scan.h"
#include "tool/import/text/exports.h"

namespace ddpdiag {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t max_row_size = 1 << 20;

struct TableRow {
  Cells cells;
  std::string_view text;
};

// libcsv calls back for each cell and each row. It is given a line at a time, to know a row's text.
class RowParser {
 public:
  RowParser(std::string_view text, char separator) : rest_{text} {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, separator);
    // It would trim each cell, and a traceback's indentation has a meaning.
    csv_set_space_func(&parser_, [](unsigned char /*c*/) { return 0; });
    csv_set_blk_size(&parser_, 1 << 16);
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  std::optional<TableRow> next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of("\r\n"), rest_.size()));
    if (rest_.empty()) return std::nullopt;
    cells_.reserve(8);
    std::size_t end = 0;
    std::size_t first_end = 0;
    for (is_complete_ = false; !is_complete_ && end < std::min(rest_.size(), max_row_size);) {
      const std::string_view line = up_to_any(rest_.substr(end), "\r\n");
      csv_parse(&parser_, line.data(), line.size(), add_cell, end_row, this);
      csv_parse(&parser_, "\n", 1, add_cell, end_row, this);
      if (end == 0) first_end = line.size();
      end += line.size() + 1;
    }
    TableRow row{std::exchange(cells_, {}), rest_.substr(0, end - 1)};
    if (!is_complete_) {  // A quote that never closes is part of a plain line.
      csv_fini(&parser_, nullptr, nullptr, nullptr);
      row = {{std::string{rest_.substr(0, first_end)}}, rest_.substr(0, first_end)};
    }
    rest_.remove_prefix(row.text.size());
    return row;
  }

 private:
  static void add_cell(void* text, std::size_t size, void* self) {
    std::string_view cell{static_cast<const char*>(text), size};
    // Typed with a space after the separator.
    if (cell.size() > 2 && cell.starts_with(" \"") && cell.ends_with('"'))
      cell = cell.substr(2, cell.size() - 3);
    static_cast<RowParser*>(self)->cells_.emplace_back(cell);
  }
  static void end_row(int /*terminator*/, void* self) {
    static_cast<RowParser*>(self)->is_complete_ = true;
  }

  csv_parser parser_{};
  std::string_view rest_;
  Cells cells_;
  bool is_complete_ = false;
};

constexpr std::size_t max_title_rows = 8;
constexpr std::size_t sampled_rows = 64;

struct Columns {
  char separator = ',';
  std::size_t skipped_rows = 0;
  std::size_t count = 0;
  std::size_t message = npos;
  std::size_t writer = npos;
  std::size_t time = npos;
};

std::optional<Columns> named_columns(const std::vector<Cells>& rows) {
  for (std::size_t row = 0; row < std::min(rows.size(), max_title_rows); ++row) {
    Columns columns{.skipped_rows = row + 1};
    const Cells& names = rows[row];
    columns.count = names.size();
    // A line of a log may end in a word such as "message" too.
    const auto is_name = [](const std::string& name) {
      return !holds(name, ":") && name.size() < 80;
    };
    if (!std::ranges::all_of(names, is_name) || (names.size() < 2 && row > 0)) continue;
    // Of several columns for messages, exports leave all but one empty.
    std::size_t most = 0;
    for (std::size_t column = names.size(); column-- > 0;) {
      const FieldRole role = role_of_field(names[column]);
      if (role == FieldRole::writer) columns.writer = column;
      if (role == FieldRole::time) columns.time = column;
      if (role != FieldRole::message || holds(names[column], " ") || holds(names[column], "/"))
        continue;
      std::size_t size = 0;
      for (const Cells& cells : rows) size += column < cells.size() ? cells[column].size() : 0;
      if (size > most) std::tie(most, columns.message) = std::pair{size, column};
    }
    if (columns.message != npos) return columns;
  }
  return std::nullopt;
}

std::optional<Columns> widest_column(const std::vector<Cells>& rows) {
  const std::size_t count = rows.back().size();
  const auto alike = std::ranges::count(rows, count, &Cells::size);
  if (count < 2 || alike < 3 || 10 * alike < 9 * std::ssize(rows)) return std::nullopt;
  std::vector<std::size_t> widths(count);
  for (const Cells& cells : rows) {
    for (std::size_t i = 0; i < std::min(count, cells.size()); ++i) widths[i] += cells[i].size();
  }
  return Columns{
      .count = count,
      .message = static_cast<std::size_t>(std::ranges::max_element(widths) - widths.begin())};
}

std::optional<Columns> columns_of(std::string_view text) {
  constexpr std::size_t sampled_size = 256 << 10;
  std::optional<Columns> single;
  for (const char separator : {',', ';', '\t'}) {
    RowParser parser{text.substr(0, sampled_size), separator};
    std::vector<Cells> rows;
    bool has_quoted_cell = false;
    for (auto row = parser.next(); row && rows.size() < sampled_rows; row = parser.next()) {
      has_quoted_cell |= holds(row->text, std::string{separator, '"'});
      rows.push_back(std::move(row->cells));
    }
    std::optional<Columns> columns = named_columns(rows);
    if (!columns && has_quoted_cell) columns = widest_column(rows);
    if (!columns) continue;
    columns->separator = separator;
    if (rows[std::max<std::size_t>(columns->skipped_rows, 1) - 1].size() > 1) return columns;
    single = columns;
  }
  return single;
}

}  // namespace

std::optional<ExportedText> text_of_csv(std::string_view text) {
  const std::optional<Columns> columns = columns_of(text);
  if (!columns) return std::nullopt;
  RowParser parser{text, columns->separator};
  for (std::size_t row = 0; row < columns->skipped_rows; ++row) parser.next();
  std::vector<LogRecord> records;
  // Growing would hold a long export three times over. Empty lines make no records.
  constexpr std::size_t shortest_usual_row = 32;
  records.reserve(
      std::min<std::size_t>(std::ranges::count(text, '\n'), text.size() / shortest_usual_row));
  while (std::optional<TableRow> row = parser.next()) {
    Cells& cells = row->cells;
    // A log may go on after a table that it has printed.
    if (cells.size() > columns->count || cells.size() <= columns->message) {
      records.push_back({std::string{row->text}});
      continue;
    }
    const auto cell = [&](std::size_t at) { return at < cells.size() ? std::move(cells[at]) : ""; };
    records.push_back({cell(columns->message), cell(columns->writer), cell(columns->time)});
  }
  return text_of_records(std::move(records));
}

}  // namespace ddpdiag
