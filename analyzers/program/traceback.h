// The exceptions that a process printed, read from the end of its stderr.
#pragma once

#include <optional>
#include <string_view>

#include "analyzers/libraries/pytorch_errors.h"

namespace ddpdiag {

std::vector<PrintedException> printed_exceptions(std::string_view stderr_text);

// The last Python traceback. When a communication error came up while another exception was being
// handled, it is that other one.
std::optional<PythonException> last_exception(std::string_view stderr_text);

// "KeyError: 'Dog'", cut to fit a line.
std::string describe(const PythonException& exception);

// The rank under "Root Cause" in torchrun's summary.
std::optional<Rank> rank_blamed_by_launcher(std::string_view stderr_text);

// The last line that holds `words`, or empty.
std::string last_line_with(std::string_view text, std::string_view words);

}  // namespace ddpdiag
