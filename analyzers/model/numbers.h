// The number at the start of a text.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ddpdiag {

// Nothing if the text starts otherwise, or the number does not fit.
template <class Number = int>
std::optional<Number> number_at(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return result.ec == std::errc{} ? std::optional{number} : std::nullopt;
}

// The same, with 0 for nothing.
template <class Number = int>
Number leading_number(std::string_view text, int base = 10) {
  return number_at<Number>(text, base).value_or(0);
}

}  // namespace ddpdiag
