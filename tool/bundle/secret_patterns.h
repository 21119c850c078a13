// Secrets in free text, known by the name before them or by their shape.
#pragma once

#include <string>
#include <string_view>

#include "inject/shared/secret_names.h"

namespace ddpdiag {

using secret::is_secret_name;
using secret::looks_made_up;

inline constexpr std::string_view mask = "***";
inline bool is_masked(std::string_view text) { return text.find(mask) != std::string_view::npos; }

// A letter, a digit, "_" or "-".
inline bool is_word_character(char c) { return secret::is_alphanumeric(c) || c == '_' || c == '-'; }

// A line of code with a word such as "auth" or "pwd" in any of its names.
bool speaks_of_secrets(std::string_view code);

void mask_patterns(std::string& text);

}  // namespace ddpdiag
