// A job's verdict and pace in Prometheus's text format.
#pragma once

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Labels every series, since an exporter drops those that another file has too. Prometheus keeps
// the label `job` for itself.
struct MetricsJob {
  std::string name;
  std::string id;
};

// `judged` gives the verdict and the findings, and `measured`, which may be newer, the pace.
std::string render_metrics(const MetricsJob& job, const JobDiagnosis& judged,
                           const JobDiagnosis& measured, std::int64_t unix_time);

// Replaces the file, or the one that it links to, in one step. Throws Error, also if that holds
// anything but ddpdiag's metrics.
void write_metrics_file(const std::string& path, std::string_view metrics);

}  // namespace ddpdiag
