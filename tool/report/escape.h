// Keeps users' text as text. File names, function names and messages may hold any bytes, so each
// format passes them through its own function here.
#pragma once

#include <string>
#include <string_view>

namespace ddpdiag {

// Each byte that is not part of a well-formed character becomes U+FFFD.
std::string valid_utf8(std::string_view text);

// One line for a terminal or a CI log. Control characters (line ends too), characters that reorder
// text, and invalid bytes are spelled out: `\x1b`, `\u202e`. So is one character of a CI runner's
// command marker: a leading `::`, and `##[` or `##vso[` anywhere. A tab becomes a space.
std::string printable(std::string_view text);

// A JSON string, with its quotes. It parses to `valid_utf8(text)`, and is safe in a terminal or
// log.
std::string json_string(std::string_view text);

// One line of XML or HTML, as content or as a quoted attribute.
std::string escape_markup(std::string_view text);

// One line of GitHub-flavoured Markdown, also inside a table cell.
std::string escape_markdown(std::string_view text);

// One word for a POSIX shell.
std::string shell_word(std::string_view word);

// Lines as the message of a GitHub workflow command, and one line as a property of it.
std::string escape_workflow_message(std::string_view lines);
std::string escape_workflow_property(std::string_view text);

}  // namespace ddpdiag
