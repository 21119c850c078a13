// report.json: the fields of the contract, and the rest of the diagnosis. See report.schema.json.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

inline constexpr int schema_version = 1;

std::string render_json(const Report& report);

// The job on top, with what each rank is doing.
std::string render_top_json(const Report& report);

// Indented, and safe to print in a terminal or in CI.
std::string json_text(const nlohmann::ordered_json& json);

}  // namespace ddpdiag
