// The exceptions that a process printed, read from the end of its stderr.
#pragma once

#include <optional>
#include <string_view>

#include "analyzers/libraries/pytorch_errors.h"

namespace ddpdiag {

// Of the exceptions, only those from the last that the rank raised by itself.
Printed read_printed(std::string_view stderr_text);

// Of a statement whose kind is `exception`.
PythonException exception_in(const Statement& statement);

// The last Python traceback. When a communication error came up while another exception was being
// handled, it is that other one.
std::optional<PythonException> last_exception(const Printed& printed);

// "KeyError: 'Dog'", cut to fit a line.
std::string describe(const PythonException& exception);

}  // namespace ddpdiag
