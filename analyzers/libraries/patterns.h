// Regular expressions over bytes, on RE2: their time is linear in the text, whatever it holds.
#pragma once

#include <re2/re2.h>
#include <re2/set.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  // Matches where any of them does.
  explicit Pattern(std::span<const std::string> expressions);

  [[nodiscard]] bool is_in(std::string_view text) const;
  // Of the first match: its first group, or all of it if there is no group.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text) const;

 private:
  RE2 expression_;
};

// Tells in one pass which of many expressions a text holds.
class PatternSet {
 public:
  explicit PatternSet(std::span<const std::string> expressions);

  // Their numbers, in rising order.
  [[nodiscard]] std::vector<int> matches(std::string_view text) const;

 private:
  RE2::Set set_;
};

// The expression that matches just that text.
std::string literally(std::string_view text);

}  // namespace ddpdiag
