// The jobs that run on a host, for `attach` with no PID.
#pragma once

#include <string>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

std::string job_list_text(const Snapshot& snapshot, const Diagnosis& diagnosis);
std::string job_list_json(const Snapshot& snapshot, const Diagnosis& diagnosis);

}  // namespace ddpdiag
