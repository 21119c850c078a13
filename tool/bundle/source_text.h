// Source, cut down to what a report needs of it. The analysis reads only its structure, and secrets
// stand in strings and comments.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tool/bundle/known_secrets.h"

namespace ddpdiag {

// Masks strings and removes comments. They stay only in the lines that a report may quote, which
// are `quoted` and the conditions, and only if such a line does not speak of secrets. A key, as in
// `batch["labels"]`, stays everywhere.
void mask_source(std::string_view file, std::map<int, std::string>& lines,
                 const std::set<int>& quoted, KnownSecrets& secrets);

}  // namespace ddpdiag
