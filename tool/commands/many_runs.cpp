#include "tool/commands/many_runs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "analyzers/model/words.h"
#include "tool/bundle/bundle.h"
#include "tool/bundle/redact.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/saved_hangs.h"
#include "tool/import/files.h"
#include "tool/import/import.h"
#include "tool/output/free_names.h"
#include "tool/output/layout.h"
#include "tool/report/earlier_reports.h"
#include "tool/report/output_folder.h"
#include "tool/report/run_list.h"
#include "tool/report/saved_report.h"
#include "tool/report/tell.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

using Paths = std::vector<std::string>;

// The hosts of one job save their parts within this time of each other, whatever their clocks say.
constexpr std::int64_t most_seconds_apart = 3600;

bool is_bundle_file(const std::string& file) {
  return file.ends_with(".zst") && read_manifest(file).has_value();
}

// Its keys may have been sorted.
bool is_json_report(const std::string& file) {
  const std::string start = read_file(file, 4096).value_or("");
  return start.starts_with('{') && !holds(start, "\"ddpdiag-") &&
         holds_any(start, {"\"schema\":", "\"culprit_ranks\":", "\"findings\":"});
}

bool holds_a_run(const std::string& file) { return is_bundle_file(file) || is_json_report(file); }

// One JSON report, or the bundles of one job. Throws Error.
void with_report_of(const Paths& files, Paths& problems,
                    const std::function<void(const Report&)>& use) {
  Imported imported = import_paths(files);
  problems.insert(problems.end(), imported.problems.begin(), imported.problems.end());
  if (imported.finished_report) return use(SavedReport{imported.finished_report->second}.get());
  if (imported.snapshots.empty()) return;
  std::ranges::stable_sort(imported.snapshots, {}, &Snapshot::ended_hang);
  redact(imported.snapshots);
  use({imported.snapshots, diagnose_saved(imported.snapshots, imported.verdicts)});
}

struct SavedRun {
  Paths files;
  PastRun run;
  int exit_status = exit_unknown;
  std::int64_t unix_time = 0;
  // Only of a bundle that lacks some of its job's ranks: those that it has, with their hosts.
  std::set<std::pair<std::string, Rank>> part;
  std::vector<std::string> identities;  // Two that share one show the same run.
};

// Its folder, if it has one of its own.
std::string path_to_show(const std::filesystem::path& file) {
  const std::string name = usual_name(file);
  const bool is_output = name == bundle_file_name || name == long_wait_file_name;
  return is_output && file.has_parent_path() ? file.parent_path() : file;
}

// A JSON report has no times of start, and in containers pids repeat from run to run.
std::vector<std::string> identities_of(const PastRun& run, const JobDiagnosis& job) {
  std::vector<std::string> identities;
  std::string ranks;
  const Snapshot* last_host = nullptr;
  for (const auto& [rank, snapshot, process] : job.ranks) {
    ranks += fmt::format("{} {} ", snapshot->host, process->pid);
    if (process->started_at == 0 || std::exchange(last_host, snapshot) == snapshot) continue;
    identities.push_back(
        fmt::format("{} {} {:.2f}", snapshot->host, process->pid, process->started_at));
  }
  if (!run.start.time.empty()) {
    identities.push_back(fmt::format("{} {} {} {:x}", run.start.time, run.cause,
                                     fmt::join(run.hosts, ","), std::hash<std::string>{}(ranks)));
  }
  return identities;
}

std::optional<SavedRun> read_saved_run(const Paths& files, Paths& problems) try {
  std::optional<SavedRun> saved;
  with_report_of(files, problems, [&](const Report& report) {
    const JobDiagnosis& job = report.diagnosis.job;
    saved = {files, past_run_of(path_to_show(files[0]), report), exit_status_of(job),
             report.snapshots.front().unix_time};
    saved->identities = identities_of(saved->run, job);
    if (std::ssize(job.ranks) >= job.world_size && !job.ranks.empty() && !job.lacks_members) return;
    if (!is_bundle_file(files[0])) return;
    saved->part.emplace(saved->run.start.host, job.ranks.empty() ? -1 : job.ranks[0].rank);
    for (const RankProcess& rank : job.ranks) saved->part.emplace(rank.snapshot->host, rank.rank);
  });
  return saved;
} catch (const Error& error) {
  problems.push_back(fmt::format("{}: {}", files[0], error.what()));
  return std::nullopt;
}

void read_saved_runs(const Paths& files, std::vector<SavedRun>& runs, Paths& problems) {
  for (const std::string& file : files) {
    if (auto saved = read_saved_run({file}, problems)) runs.push_back(std::move(*saved));
  }
  std::ranges::stable_sort(runs, {}, &SavedRun::unix_time);
}

// A run may be given twice, and may have been saved more than once. Its latest report counts.
std::vector<SavedRun> without_repeats(const std::vector<SavedRun>& runs) {
  std::vector<SavedRun> kept;
  std::set<std::string> known;
  for (auto one = runs.rbegin(); one != runs.rend(); ++one) {
    const auto is_known = [&](const std::string& identity) { return known.contains(identity); };
    if (std::ranges::none_of(one->identities, is_known)) kept.push_back(*one);
    known.insert(one->identities.begin(), one->identities.end());
  }
  return {kept.rbegin(), kept.rend()};
}

// Without a shared folder each host saves its own part. Those that could be of one job, in order.
std::vector<std::vector<SavedRun>> gather_parts(std::vector<SavedRun> runs) {
  std::vector<std::vector<SavedRun>> groups;
  for (SavedRun& one : runs) {
    const auto fits = [&](const SavedRun& other) {
      return !other.part.empty() && one.unix_time - other.unix_time < most_seconds_apart &&
             std::ranges::none_of(one.part, [&](auto& rank) { return other.part.contains(rank); });
    };
    const auto group = std::find_if(groups.rbegin(), groups.rend(), [&](const auto& parts) {
      return !one.part.empty() && std::ranges::all_of(parts, fits);
    });
    (group == groups.rend() ? groups.emplace_back() : *group).push_back(std::move(one));
  }
  return groups;
}

// The parts stay apart unless the analysis finds that they make up one job.
std::vector<SavedRun> join_parts(const std::vector<std::vector<SavedRun>>& groups) {
  std::vector<SavedRun> runs;
  for (const std::vector<SavedRun>& parts : groups) {
    Paths files, told_already;
    for (const SavedRun& part : parts) files.push_back(part.files[0]);
    const auto whole = parts.size() > 1 ? read_saved_run(files, told_already) : std::nullopt;
    const auto is_in_whole = [&](const SavedRun& part) {
      return whole && (whole->part.empty() || whole->part.contains(*part.part.begin())) &&
             whole->run.ranks_by_host.contains(part.part.begin()->first);
    };
    const std::size_t count = runs.size();
    std::ranges::copy_if(parts, std::back_inserter(runs), std::not_fn(is_in_whole));
    if (runs.size() - count < parts.size()) runs.push_back(*whole);
  }
  std::ranges::stable_sort(runs, {}, &SavedRun::unix_time);
  return runs;
}

// A requeued job's failed attempts are there.
Paths runs_set_aside_beside(const Paths& files) {
  Paths folders, ignored;
  for (const std::filesystem::path file : files) {
    const std::string name = usual_name(file);
    if (name == bundle_file_name || name == long_wait_file_name)
      folders.push_back(file.parent_path() / earlier_folder_name);
  }
  Paths found = list_files(folders, ignored);
  const std::set<std::string> known{files.begin(), files.end()};
  std::erase_if(found, [&](auto& file) { return known.contains(file) || !holds_a_run(file); });
  return found;
}

int print_runs(const std::vector<SavedRun>& saved, std::string_view format) {
  std::vector<PastRun> runs;
  const SavedRun* leading = nullptr;
  for (const SavedRun& one : saved) {
    runs.push_back(one.run);
    if (leading == nullptr || one.run.went_wrong() || !leading->run.went_wrong()) leading = &one;
  }
  if (format == "text") {
    print_result(run_list_text(runs));
  } else {
    Paths told_already;
    with_report_of(leading->files, told_already,
                   [&](const Report& report) { print_result(run_list_json(runs, report)); });
  }
  return leading->exit_status;
}

}  // namespace

std::optional<int> list_runs(const ReportOptions& options) {
  if ((options.format != "text" && options.format != "json") || !options.out.empty() ||
      !options.ranks.empty())
    return std::nullopt;
  Paths problems, files, others;
  for (std::string& file : list_files(options.paths, problems))
    (holds_a_run(file) ? files : others).push_back(std::move(file));
  if (files.size() < 2) return std::nullopt;

  std::vector<SavedRun> saved;
  read_saved_runs(files, saved, problems);
  if (gather_parts(without_repeats(saved)).size() < 2) return std::nullopt;
  read_saved_runs(runs_set_aside_beside(files), saved, problems);

  std::erase_if(others, is_rendered_report);
  if (!others.empty()) {
    problems.push_back(fmt::format("only bundles and JSON reports are listed, which leaves out {}",
                                   listed(others)));
  }
  tell_problems(problems, options.verbose);
  return print_runs(join_parts(gather_parts(without_repeats(saved))), options.format);
}

}  // namespace ddpdiag
