#include "tool/import/log/logs.h"

#include <algorithm>
#include <utility>

#include "tool/import/log/ras.h"
#include "tool/import/log/torchrun.h"
#include "tool/import/log/watchdog.h"

namespace ddpdiag {
namespace {

// PyTorch's and torchrun's lines of one run.
struct RunReader {
  TorchrunReader torchrun;
  WatchdogReader watchdog;

  ImportedJob finish() && {
    ImportedJob job = std::move(watchdog).finish();
    absorb(job, std::move(torchrun).finish());
    return job;
  }
};

bool has_calls(const ImportedJob& job) {
  return std::any_of(job.ranks.begin(), job.ranks.end(), [](const auto& rank) {
    return !rank.second.process.trace.communicators.empty();
  });
}

// Two logs in which one rank timed out at different calls are of different runs.
bool timeouts_agree(const ImportedJob& a, const ImportedJob& b) {
  return std::all_of(b.ranks.begin(), b.ranks.end(), [&](const auto& rank) {
    const auto same = a.ranks.find(rank.first);
    if (same == a.ranks.end()) return true;
    const auto& ours = same->second.process.trace.communicators;
    const auto& theirs = rank.second.process.trace.communicators;
    return ours.empty() || theirs.empty() || ours[0].collective_count == theirs[0].collective_count;
  });
}

// PyTorch and NCCL name and number communicators differently, so a job keeps one account of them.
void add_nccl_view(std::vector<ImportedJob>& jobs, ImportedJob view) {
  const auto job = std::find_if(jobs.rbegin(), jobs.rend(), [&](const ImportedJob& other) {
    return other.world_size == 0 && may_be_one_job(other, view);
  });
  if (job == jobs.rend()) return jobs.push_back(std::move(view));
  if (has_calls(*job)) {
    for (auto& [number, rank] : view.ranks) rank.process.trace = {};
    view.gaps.clear();
  }
  absorb(*job, std::move(view));
}

}  // namespace

bool LogReader::add(std::string_view log) {
  RunReader run;
  RasTextReader ras;
  bool restarted = false;
  bool recognised = false;
  const auto end_run = [&] {
    ImportedJob job = std::exchange(run, {}).finish();
    if (job.ranks.empty()) return;
    add_run(std::move(job), std::exchange(restarted, true));
    recognised = true;
  };
  for_each_line(log, [&](const LogLine& line) {
    if (line.rank && run.torchrun.has_ended(*line.rank)) end_run();
    if (nccl_.read(line.text)) {
      recognised = true;
      return;
    }
    run.torchrun.read(line);
    run.watchdog.read(line);
    ras.read(line.text);
  });
  end_run();
  if (auto report = std::move(ras).finish()) {
    ras_reports_.push_back(std::move(*report));
    recognised = true;
  }
  return recognised;
}

bool LogReader::add_ras_json(const Tree& tree, Value root) {
  std::optional<ImportedJob> report = read_ras_json(tree, root);
  if (report) ras_reports_.push_back(std::move(*report));
  return report.has_value();
}

// Files that do not contradict each other are taken for the hosts or the streams of one run.
void LogReader::add_run(ImportedJob run, bool follows_another) {
  const auto same = std::find_if(runs_.rbegin(), runs_.rend(), [&](const ImportedJob& other) {
    const auto is_new = [&](const auto& rank) { return !other.ranks.contains(rank.first); };
    if (follows_another) return std::all_of(run.ranks.begin(), run.ranks.end(), is_new);
    return may_be_one_job(other, run) && timeouts_agree(other, run);
  });
  if (same == runs_.rend()) return runs_.push_back(std::move(run));
  absorb(*same, std::move(run));
}

std::vector<ImportedJob> LogReader::finish() && {
  std::vector<ImportedJob> views = std::move(nccl_).finish();
  std::move(ras_reports_.begin(), ras_reports_.end(), std::back_inserter(views));
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    add_nccl_view(runs_, std::move(*view));
  }
  for (ImportedJob& job : runs_) {
    if (job.world_size > 0 || job.ranks.empty()) continue;
    job.gaps.insert(
        "The logs do not state the world size, so a rank that printed nothing would go "
        "unnoticed. NCCL_DEBUG=INFO makes them state it.");
  }
  return std::move(runs_);
}

}  // namespace ddpdiag
