// A report that may leave the machine.
#pragma once

#include <vector>

#include "tool/report/report.h"

namespace ddpdiag {

// Findings quote snapshots, so they are made again from the redacted ones. That is also why a
// bundle gives the same findings as the files beside it.
class RedactedReport {
 public:
  explicit RedactedReport(const Report& report);
  RedactedReport(const RedactedReport&) = delete;
  RedactedReport& operator=(const RedactedReport&) = delete;

  [[nodiscard]] Report get() const { return {snapshots_, diagnosis_}; }

 private:
  std::vector<Snapshot> snapshots_;
  Diagnosis diagnosis_;
};

}  // namespace ddpdiag
