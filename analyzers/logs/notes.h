// What a log says that is no cause.
#pragma once

#include <string>
#include <vector>

#include "analyzers/logs/logged_job.h"

namespace ddpdiag {

// The root, which is null if there is no finding, says why and not only that something went wrong.
bool is_explained_by(const Fact* root);

std::vector<std::string> notes_of(const LoggedJob& log, const Fact* root);

// Quotes the last lines that look like errors, and that no table knows.
void add_last_errors(Finding& finding, const LoggedJob& log);

}  // namespace ddpdiag
