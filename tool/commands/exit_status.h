// The exit statuses and the output of every command but `run`, which passes on its command's.
#pragma once

#include <unistd.h>

#include <string_view>

#include "analyzers/model/diagnosis.h"
#include "tool/system/file.h"

namespace ddpdiag {

inline constexpr int exit_healthy = 0;
inline constexpr int exit_finding = 1;
inline constexpr int exit_error = 2;
inline constexpr int exit_unknown = 3;

inline int exit_status_of(const JobDiagnosis& job) {
  if (!job.findings.empty()) return exit_finding;
  if (job.verdict == Verdict::unknown) return exit_unknown;
  return job.verdict == Verdict::healthy ? exit_healthy : exit_finding;
}

inline void print_result(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw errno_error("cannot write to stdout");
}

}  // namespace ddpdiag
