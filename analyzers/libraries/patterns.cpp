#include "analyzers/libraries/patterns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace ddpdiag {
namespace {

RE2::Options pattern_options() {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);  // A log need not be valid UTF-8.
  options.set_max_mem(64 << 20);                       // States are made as texts need them.
  return options;
}

re2::StringPiece piece_of(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

Pattern::Pattern(std::string_view expression)
    : expression_{piece_of(expression), pattern_options()} {
  if (!expression_.ok()) throw std::invalid_argument{expression_.error()};
}

Pattern::Pattern(std::span<const std::string> expressions)
    : Pattern{fmt::format("{}", fmt::join(expressions, "|"))} {}

bool Pattern::is_in(std::string_view text) const {
  return expression_.Match(piece_of(text), 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

std::optional<std::string_view> Pattern::find(std::string_view text) const {
  std::array<re2::StringPiece, 2> parts;
  const int group = std::min(expression_.NumberOfCapturingGroups(), 1);
  if (!expression_.Match(piece_of(text), 0, text.size(), RE2::UNANCHORED, parts.data(), group + 1))
    return std::nullopt;
  return std::string_view{parts[group].data(), parts[group].size()};
}

PatternSet::PatternSet(std::span<const std::string> expressions)
    : set_{pattern_options(), RE2::UNANCHORED} {
  for (const std::string& expression : expressions) {
    if (std::string error; set_.Add(expression, &error) < 0) throw std::invalid_argument{error};
  }
  if (!set_.Compile()) throw std::bad_alloc{};
}

std::vector<int> PatternSet::matches(std::string_view text) const {
  std::vector<int> found;
  set_.Match(piece_of(text), &found);
  std::ranges::sort(found);
  return found;
}

std::string literally(std::string_view text) { return RE2::QuoteMeta(piece_of(text)); }

}  // namespace ddpdiag
