// What `--out DIR` leaves.
#pragma once

#include <string>

#include "tool/report/report.h"

namespace ddpdiag {

// Creates the folder and checks that it can be written. Throws Error.
void prepare_output_folder(const std::string& folder);

// Writes each file in one step. Returns the path of the one to read first. Throws Error.
std::string write_output_folder(const std::string& folder, const Report& report);

}  // namespace ddpdiag
