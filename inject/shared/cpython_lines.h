// Decodes the three formats of CPython's line tables. Each gives how far the line of the
// instruction at byte `target` is from the code's first line, or nothing if it has no line.
#pragma once

#include <cstdint>
#include <optional>

#include "inject/shared/cpython_layout.h"

namespace ddpdiag::cpython {

template <class Memory>
struct ByteCursor {
  const Memory& memory;
  Address at;
  Address end;

  [[nodiscard]] bool done() const { return at >= end; }
  [[nodiscard]] std::uint8_t peek() const {
    return done() ? 0 : memory.template load<std::uint8_t>(at);
  }
  std::uint8_t next() {
    const std::uint8_t byte = peek();
    ++at;
    return byte;
  }
};

// 3.9: pairs of steps, in bytecode and in lines, to where each new line starts.
template <class Cursor>
std::optional<std::int64_t> line_in_lnotab(Cursor table, std::int64_t target) {
  std::int64_t line = 0;
  for (std::int64_t start = 0; !table.done();) {
    start += table.next();
    if (start > target) break;
    line += static_cast<std::int8_t>(table.next());
  }
  return line;
}

// 3.10: pairs of a range's length and its step in lines.
template <class Cursor>
std::optional<std::int64_t> line_in_ranges(Cursor table, std::int64_t target) {
  constexpr std::int8_t no_line = -128;
  std::int64_t line = 0;
  for (std::int64_t end = 0; !table.done();) {
    end += table.next();
    const auto step = static_cast<std::int8_t>(table.next());
    if (step != no_line) line += step;
    if (end > target) return step == no_line ? std::nullopt : std::optional{line};
  }
  return std::nullopt;
}

template <class Cursor>
std::int64_t signed_varint(Cursor& table) {
  std::int64_t value = 0;
  for (int shift = 0; shift < 36; shift += 6) {
    const std::uint8_t byte = table.next();
    value |= std::int64_t{byte & 63} << shift;
    if ((byte & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11: entries whose first byte, alone in having its top bit set, holds a form and a length.
template <class Cursor>
std::optional<std::int64_t> line_in_locations(Cursor table, std::int64_t target) {
  constexpr int one_line = 10;  // And the next two forms: a step of 0, 1 or 2.
  constexpr int no_columns = 13;
  constexpr int long_form = 14;
  constexpr int no_line = 15;
  std::int64_t line = 0;
  for (std::int64_t end = 0; !table.done();) {
    const std::uint8_t head = table.next();
    const int form = (head >> 3) & 15;
    end += 2 * ((head & 7) + 1);
    if (form == no_columns || form == long_form) {
      line += signed_varint(table);
    } else if (form >= one_line && form < no_columns) {
      line += form - one_line;
    }
    if (end > target) return form == no_line ? std::nullopt : std::optional{line};
    while (!table.done() && (table.peek() & 128) == 0) table.next();
  }
  return std::nullopt;
}

}  // namespace ddpdiag::cpython
