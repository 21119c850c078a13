// Keeps users' text as text in a terminal, in JSON and in a shell. File names, function names and
// messages may hold any bytes.
#pragma once

#include "tool/text/utf8.h"

namespace ddpdiag {

// One line for a terminal or a CI log. Control characters (line ends too), characters that reorder
// text, and invalid bytes are spelled out: `\x1b`, `\u202e`. So is one character of a CI runner's
// command marker: a leading `::`, and `##[` or `##vso[` anywhere. A tab becomes a space.
std::string printable(std::string_view text);

// A JSON string, with its quotes. It parses to `valid_utf8(text)`, and is safe in a terminal or
// log.
std::string json_string(std::string_view text);

// One word for a POSIX shell.
std::string shell_word(std::string_view word);

}  // namespace ddpdiag
