// `ddpdiag doctor`: says what ddpdiag will be able to see here, before a job hangs.
#pragma once

#include <string>

namespace ddpdiag {

struct DoctorOptions {
  std::string python = "python3";
};

// Returns the exit status. Throws Error.
int doctor_command(const DoctorOptions& options);

}  // namespace ddpdiag
