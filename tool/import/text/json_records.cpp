// A record is an object with a message, at its top or in the objects within it.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tool/import/scan.h"
#include "tool/import/text/exports.h"
#include "tool/text/tree.h"

namespace ddpdiag {
namespace {

// nlohmann's SAX interface. Each object at the top or in a list may be a record.
class RecordFinder {
 public:
  explicit RecordFinder(std::vector<LogRecord>& records) : records_{records} {}

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return true; }
  bool number_integer(std::int64_t value) { return number(static_cast<double>(value)); }
  bool number_unsigned(std::uint64_t value) { return number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) { return number(value); }
  bool key(const std::string& name) {
    role_ = role_of_field(name);
    return true;
  }
  bool string(std::string& text) {
    if (open_.empty() || is_list_.back()) return true;
    LogRecord& record = open_.back();
    std::string* field = role_ == FieldRole::message  ? &record.message
                         : role_ == FieldRole::writer ? &record.writer
                         : role_ == FieldRole::time   ? &record.time
                                                      : nullptr;
    if (field != nullptr && field->empty()) *field = std::move(text);
    return true;
  }
  bool start_object(std::size_t /*size*/) {
    if (starts_record()) open_.emplace_back();
    return enter(false);
  }
  bool end_object() {
    is_list_.pop_back();
    if (!starts_record()) return true;
    if (!open_.back().message.empty()) records_.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }
  bool start_array(std::size_t /*size*/) { return enter(true); }
  bool end_array() {
    is_list_.pop_back();
    return true;
  }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    return false;
  }

 private:
  [[nodiscard]] bool starts_record() const { return is_list_.empty() || is_list_.back(); }

  bool enter(bool is_list) {
    is_list_.push_back(is_list);
    return is_list_.size() <= Tree::max_depth;
  }

  bool number(double value) {
    if (role_ != FieldRole::time) return true;
    std::string sortable = fmt::format("{:030.6f}", value);
    return string(sortable);
  }

  std::vector<LogRecord>& records_;
  std::vector<LogRecord> open_;
  std::vector<bool> is_list_;
  FieldRole role_ = FieldRole::none;
};

bool find_records(std::string_view json, std::vector<LogRecord>& records) {
  RecordFinder finder{records};
  return nlohmann::json::sax_parse(json, &finder);
}

// A list of objects, or an object of several lines, at the start of the text. Else nothing.
std::string_view document_at(std::string_view text) {
  const bool is_list = text.starts_with('[');
  if (!is_list && !text.starts_with('{')) return {};
  const std::size_t inside = text.find_first_not_of(" \t\r\n", 1);
  if (inside == npos || text[inside] != (is_list ? '{' : '"')) return {};
  const std::string_view first_line = trimmed(text.substr(0, text.find('\n')));
  if (first_line.ends_with(']')) return first_line;
  if (first_line.size() > 1 && !is_list)
    return first_line.size() == trimmed(text).size() ? first_line : "";
  const std::size_t close = text.find(is_list ? "\n]" : "\n}");
  return close == npos ? text : text.substr(0, close + 2);
}

// Docker cuts a line into records of 16 KiB, and only the last one ends with a line feed.
bool is_cut_by_docker(const LogRecord& record) {
  constexpr std::size_t part_size = 16 << 10;
  return record.message.size() == part_size && !record.message.ends_with('\n');
}

}  // namespace

std::optional<ExportedText> text_of_json_lines(std::string_view text) {
  if (!holds(text, "{\"")) return std::nullopt;
  std::vector<LogRecord> records;
  std::vector<LogRecord> found;
  bool has_record = false;
  const auto keep = [&](std::string_view lines) {
    if (lines.size() > 1 && !trimmed(lines).empty()) records.push_back({std::string{lines}});
  };
  std::size_t kept = 0;
  for (std::size_t open = text.find("{\""); open != npos;) {
    const std::size_t start = text.find_last_of("\r\n", open) + 1;
    const std::size_t end = std::min(text.find_first_of("\r\n", open), text.size());
    std::string_view json = trimmed(text.substr(open, end - open));
    if (json.ends_with(',')) json.remove_suffix(1);
    open = text.find("{\"", end);
    found.clear();
    // An error that quotes a server's answer is no record.
    if (!json.ends_with('}') || holds(text.substr(start, json.data() - &text[start]), "Error") ||
        !find_records(json, found) || found.size() != 1)
      continue;
    keep(text.substr(kept, start - kept));
    kept = end;
    has_record = true;
    if (!records.empty() && is_cut_by_docker(records.back())) {
      records.back().message += found[0].message;
    } else {
      records.push_back(std::move(found[0]));
    }
  }
  if (!has_record) return std::nullopt;
  keep(text.substr(kept));
  return text_of_records(std::move(records));
}

std::optional<ExportedText> text_of_json_document(std::string_view text) {
  // A command or a fence may come before it, and anything after it.
  constexpr int max_lines_before = 8;
  std::size_t start = 0;
  for (int line = 0; document_at(text.substr(start)).empty(); ++line) {
    start = text.find('\n', start) + 1;
    if (start == 0 || line == max_lines_before) return std::nullopt;
  }
  std::vector<LogRecord> records;
  std::string_view rest = text.substr(start);
  if (start > 0 && rest.starts_with("{\"")) return std::nullopt;  // The last of some JSON lines.
  // Records that jq has laid out follow each other with nothing around them.
  for (auto document = document_at(rest); !document.empty(); document = document_at(rest)) {
    const std::size_t before = records.size();
    // A list that was cut short gives the records before the cut.
    if (!find_records(document, records) && records.size() == before) break;
    rest = trimmed(rest.substr(document.size()));
  }
  if (records.empty()) return std::nullopt;
  ExportedText exported = text_of_records(std::move(records));
  exported.text.insert(0, text.substr(0, start)).append(rest);
  return exported;
}

}  // namespace ddpdiag
