// The names and number formats that findings and reports share.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

std::string_view name_of(Verdict verdict);
std::string_view name_of(Cause cause);
std::string_view name_of(FaultOrigin origin);
std::string_view name_of(SlowCause cause);
std::string_view name_of(OpKind kind);
std::string_view name_of(Reduction reduction);
std::string name_of(DataType type);

// "group 0", "group 4 'experts'", or "mesh dimension tp".
std::string name_of(const Communicator& communicator);

// With its first letter in upper case, to begin a sentence.
std::string capitalised(std::string text);
// "SIGKILL".
std::string signal_name(int signal);
// "2,359,808".
std::string with_commas(std::uint64_t number);
// "1 step", "12 steps".
std::string counted(std::uint64_t count, std::string_view noun);
// "a", "a and b", "a, b, c and 12 more".
std::string listed(std::span<const std::string> names);
// "3 s", "12 min", "2 h 5 min".
std::string duration_text(Seconds duration);
// "0.4 ms", "72 ms", "1.25 s".
std::string short_duration_text(Seconds duration);
// "31%".
std::string percent_text(double share);

inline bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

inline bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return holds(text, part); });
}

// Without a terminal's colours and cursor movements.
std::string without_escape_codes(std::string_view text);

}  // namespace ddpdiag
