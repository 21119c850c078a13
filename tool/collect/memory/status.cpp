#include "tool/collect/memory/status.h"

#include <charconv>
#include <string>

namespace ddpdiag {

std::vector<std::uint64_t> status_numbers(std::string_view status, std::string_view field,
                                          int base) {
  const std::string label = '\n' + std::string{field} + ':';
  const std::size_t start = status.find(label);
  std::vector<std::uint64_t> numbers;
  if (start == std::string_view::npos) return numbers;
  const char* end = status.data() + status.size();
  for (const char* at = status.data() + start + label.size();;) {
    while (at != end && (*at == '\t' || *at == ' ')) ++at;
    std::uint64_t number = 0;
    const auto [next, error] = std::from_chars(at, end, number, base);
    if (error != std::errc{}) return numbers;
    numbers.push_back(number);
    at = next;
  }
}

}  // namespace ddpdiag
