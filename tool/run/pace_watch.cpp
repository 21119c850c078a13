#include "tool/run/pace_watch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "tool/collect/masters.h"
#include "tool/report/metrics.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds metrics_interval = 5;
constexpr Seconds first_check = 10;
constexpr Seconds longest_between_checks = 120;
// Each kind of look takes at most this share of ddpdiag's time.
constexpr double time_share = 0.0015;

// Two instances on one host differ in their file's name or, from two folders, in their job.
MetricsJob metrics_job_of(const std::filesystem::path& file) {
  const char* slurm_job = std::getenv("SLURM_JOB_ID");
  return {file.stem(),
          slurm_job != nullptr ? slurm_job : fmt::format("{}:{}", this_host_name(), getpid())};
}

}  // namespace

PaceWatch::PaceWatch(std::string metrics_file, Watcher& watcher, PeerWatchers& watchers,
                     Announcer& announcer)
    : metrics_file_{std::move(metrics_file)},
      watcher_{watcher},
      watchers_{watchers},
      announcer_{announcer} {}

// A glance costs a fraction of a look, and is enough while nothing is wrong.
std::unique_ptr<DiagnosedSnapshots> PaceWatch::look(bool moves, bool may_tell) {
  if (moves) {
    auto seen = std::make_unique<DiagnosedSnapshots>(watcher_.glance());
    const JobDiagnosis& job = seen->diagnosis.job;
    const bool has_news = may_tell && (!job.pace.slowdowns.empty() || watchers_.shares(*seen));
    if (job.verdict == Verdict::healthy && job.findings.empty() && !has_news) return seen;
  }
  return std::make_unique<DiagnosedSnapshots>(watcher_.take(false));
}

void PaceWatch::tick() {
  constexpr Seconds longest_between_metrics = 30;
  const Seconds now = monotonic_now();
  const std::optional<Seconds> last_call = watcher_.last_call_at();
  if (last_call && !first_call_) check_due_ = *(first_call_ = now) + first_check;
  const bool checks = first_call_ && !has_told_ && now >= check_due_ && now - *last_call < 1;
  const bool writes = !metrics_file_.empty() && now >= metrics_due_;
  if (!checks && !writes) return;
  auto own = look(last_call && now - *last_call < metrics_interval, checks);
  if (writes) {
    // A hang counts only once it has been confirmed, here or by another instance.
    const JobDiagnosis unconfirmed{.verdict = Verdict::healthy};
    const bool is_sure = !own->shows_hang() || watchers_.is_reported();
    const DiagnosedSnapshots* hang = watcher_.hang();
    write_metrics(hang != nullptr ? hang->diagnosis.job
                  : is_sure       ? own->diagnosis.job
                                  : unconfirmed,
                  *own, !has_written_);
    metrics_due_ = now + std::clamp((monotonic_now() - now) / time_share, metrics_interval,
                                    longest_between_metrics);
  }
  if (!checks) return;
  look_for_slowdown(std::move(own));
  const Seconds pause = std::clamp((now - *first_call_) / 2, first_check, longest_between_checks);
  check_due_ = now + std::max(pause, std::min((monotonic_now() - now) / time_share, 8 * pause));
}

// Of several instances, the one that has rank 0 asks the others.
void PaceWatch::look_for_slowdown(std::unique_ptr<DiagnosedSnapshots> own) {
  const JobDiagnosis& job = own->diagnosis.job;
  if (job.ranks.empty() || own->shows_hang()) return;
  const auto is_first = [](const RankProcess& rank) {
    return rank.rank == 0 && rank.process->trace.source == TraceSource::shim;
  };
  if (watchers_.shares(*own) && !is_first(job.ranks.front())) return;
  if (const auto whole = watchers_.complete(std::move(own), false)) tell_slowdown(*whole);
}

void PaceWatch::tell_slowdown(const DiagnosedSnapshots& seen) {
  const JobDiagnosis& job = seen.diagnosis.job;
  if (job.verdict != Verdict::healthy || !job.findings.empty() || job.pace.slowdowns.empty() ||
      std::exchange(has_told_, true))
    return;
  if (watchers_.claim("slowdown")) announcer_.slowdown(seen);
}

void PaceWatch::write_metrics_now(const DiagnosedSnapshots& seen) {
  if (!metrics_file_.empty()) write_metrics(seen.diagnosis.job, seen, true);
}

void PaceWatch::write_metrics(const JobDiagnosis& judged, const DiagnosedSnapshots& seen,
                              bool waits) {
  constexpr Seconds patience = 2;
  has_written_ = true;
  const MetricsJob job = metrics_job_of(metrics_file_);  // Here, since a child does the writing.
  const auto write = [&] {
    write_metrics_file(metrics_file_,
                       render_metrics(job, judged, seen.diagnosis.job, seen.own().unix_time));
    return "";
  };
  try {
    waits ? void(writing_.call(patience, write)) : void(writing_.start(write));
  } catch (const Error& error) {
    if (!std::exchange(has_failed_, true))
      say(fmt::format("{}. The job runs on without metrics.", error.what()));
  }
}

}  // namespace ddpdiag
