// What `--out DIR` leaves. The folder may hold its owner's files, and other jobs may be writing to
// it.
#pragma once

#include <string>
#include <vector>

#include "tool/output/layout.h"
#include "tool/report/report.h"

namespace ddpdiag {

// Those with a folder throw Error, and block for as long as the file system does.

// Creates the folder and checks that it can be written.
void prepare_output_folder(const std::string& folder);

struct OutputFiles {
  std::vector<std::pair<std::string_view, std::string>> contents;  // By name.
  std::vector<std::string> processes;  // A long wait of one of these is out of date.
};

struct SavedFiles {
  std::string path;                // The one to read first.
  std::vector<std::string> notes;  // Sentences on names that the owner's files had taken.
};

// `report` must be redacted.
OutputFiles render_output_files(const Report& report);
// Each file appears whole, after an earlier report with a finding was set aside.
SavedFiles save_output_files(const std::string& folder, const OutputFiles& files);

// For all but `run`: redacts, renders and saves.
SavedFiles save_report(const std::string& folder, const Report& report);

// One of the job's processes, by which its long wait is told from other jobs'.
std::string subject_of(std::span<const Snapshot> snapshots);
// In place of the one of `last_subject`.
void save_long_wait(const std::string& folder, std::span<const Snapshot> redacted,
                    const std::string& last_subject);
void remove_long_wait(const std::string& folder, const std::string& subject);
// For those that a killed `run` left.
void set_long_waits_aside(const std::string& folder);

}  // namespace ddpdiag
