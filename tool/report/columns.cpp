#include "tool/report/columns.h"

#include <algorithm>

namespace ddpdiag {
namespace {

std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::vector<std::string> in_columns(const std::vector<TextRow>& rows, std::string_view indent,
                                    std::string_view separator) {
  std::vector<std::size_t> widths;
  for (const TextRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; row.size() > 1 && column < row.size(); ++column)
      widths[column] = std::max(widths[column], characters_in(row[column]));
  }
  std::vector<std::string> lines;
  for (const TextRow& row : rows) {
    std::string& line = lines.emplace_back(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      if (column + 1 < row.size() && widths[column] > 0)
        line.append(widths[column] - characters_in(row[column]), ' ').append(separator);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace ddpdiag
