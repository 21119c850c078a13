// A log's tracebacks, as statements.
#pragma once

#include "analyzers/program/traceback_parser.h"
#include "tool/import/log/statements.h"

namespace ddpdiag {

void add_traceback(Traceback traceback, StatementList& statements);

}  // namespace ddpdiag
