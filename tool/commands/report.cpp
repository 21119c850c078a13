#include "tool/commands/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/bundle/redact.h"
#include "tool/collect/cores.h"
#include "tool/collect/ring_remains.h"
#include "tool/commands/chosen_ranks.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/many_runs.h"
#include "tool/commands/save_then_print.h"
#include "tool/commands/saved_hangs.h"
#include "tool/import/import.h"
#include "tool/report/escape.h"
#include "tool/report/formats.h"
#include "tool/report/output_folder.h"
#include "tool/report/saved_report.h"
#include "tool/report/tell.h"

namespace ddpdiag {
namespace {

int show_again(const std::string& name, std::string_view json, const ReportOptions& options) try {
  if (!options.out.empty()) throw Error{"--out needs the bundle that was beside it"};
  if (!options.ranks.empty()) throw Error{"--rank needs the bundle that was beside it"};
  const SavedReport saved{json};
  save_then_print("", saved.get(), [&](const std::string&) {
    print_result(render(options.format, saved.get(), style_for(STDOUT_FILENO, options.verbose)));
  });
  return exit_status_of(saved.get().diagnosis.job);
} catch (const Error& error) {
  throw Error{fmt::format("{}: {}.", name, error.what())};
}

}  // namespace

int report_command(const ReportOptions& options) {
  if (const auto status = list_runs(options)) return *status;
  if (!options.out.empty()) prepare_output_folder(options.out);
  CopiedRings rings;
  // Never destroyed: freeing a large job piece by piece would take a twentieth of the time.
  static Imported& imported =
      *new Imported{import_paths(options.paths, std::bind_front(&CopiedRings::add, &rings))};
  std::ranges::move(rings.take(), std::back_inserter(imported.snapshots));
  std::ranges::move(read_cores(std::move(imported.cores), options.sysroot, imported.problems),
                    std::back_inserter(imported.snapshots));
  // The hosts of one job must stand together, also when they come from several bundles.
  if (!std::ranges::is_sorted(imported.snapshots, {}, &Snapshot::ended_hang))
    std::ranges::stable_sort(imported.snapshots, {}, &Snapshot::ended_hang);
  const auto& finished = imported.finished_report;
  if (finished && !imported.snapshots.empty())
    imported.problems.push_back(finished->first +
                                ": it is a finished report, and adds nothing to the other files");
  if (imported.snapshots.empty()) {
    tell_problems(imported.problems, options.verbose);
    if (finished) return show_again(finished->first, finished->second, options);
    throw Error{"there is nothing to analyse."};
  }
  redact(imported.snapshots);

  const Diagnosis diagnosis = diagnose_saved(imported.snapshots, imported.verdicts);
  const Report report{imported.snapshots, diagnosis};
  const auto print = [&](const std::string& saved_path) {
    tell_problems(imported.problems, options.verbose);
    print_result(render_with_ranks(options.format, report, options.ranks, options.verbose));
    if (!saved_path.empty()) tell("full report: " + saved_path);
  };
  save_then_print(options.out, report, print);
  return exit_status_of(diagnosis.job);
}

}  // namespace ddpdiag
