// Keeps users' text as text in the reports' markup.
#pragma once

#include "tool/text/quoting.h"

namespace ddpdiag {

// One line of XML or HTML, as content or as a quoted attribute.
std::string escape_markup(std::string_view text);

// One line of GitHub-flavoured Markdown, also inside a table cell.
std::string escape_markdown(std::string_view text);

// Lines as the message of a GitHub workflow command, and one line as a property of it.
std::string escape_workflow_message(std::string_view lines);
std::string escape_workflow_property(std::string_view text);

}  // namespace ddpdiag
