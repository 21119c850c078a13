// Rows of text in columns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

using TextRow = std::vector<std::string>;

// A line for each row. Columns that are empty in every row take no room. A row of one cell runs
// across them all.
std::vector<std::string> in_columns(const std::vector<TextRow>& rows, std::string_view indent = "",
                                    std::string_view separator = "  ");

}  // namespace ddpdiag
