// What `--rank` adds to report.json, as `details`. See report.schema.json.
#pragma once

#include "analyzers/detail/details.h"
#include "tool/report/json_parts.h"

namespace ddpdiag {

Json details_json(const Details& details);

}  // namespace ddpdiag
