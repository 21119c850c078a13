#include "tool/report/output_folder.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <exception>
#include <filesystem>

#include "analyzers/model/words.h"
#include "tool/bundle/bundle.h"
#include "tool/bundle/seals.h"
#include "tool/output/free_names.h"
#include "tool/report/earlier_reports.h"
#include "tool/report/formats.h"
#include "tool/report/redacted_report.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

// Makes writers take turns at renaming. It is a folder, since flock does not cross hosts on every
// file system. One that stands unchanged for 3 s was left by a writer that was killed.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : path_{folder / ".ddpdiag.lock"} {
    constexpr Seconds patience = 3;
    fs::file_time_type made;
    Seconds since = monotonic_now();
    while (mkdir(path_.c_str(), 0777) != 0 && errno == EEXIST) {
      std::error_code ignored;
      if (const auto time = last_write_time(path_, ignored); std::exchange(made, time) != time)
        since = monotonic_now();
      if (monotonic_now() > since + patience) {
        last_write_time(path_, fs::file_time_type::clock::now(), ignored);
        return;
      }
      usleep(5'000);
    }
  }
  FolderLock(const FolderLock&) = delete;
  ~FolderLock() { rmdir(path_.c_str()); }

 private:
  fs::path path_;
};

std::string identity_of(const Snapshot& snapshot, const Process& process) {
  return fmt::format("{} {} {:.2f}", snapshot.host, process.pid, process.started_at);
}

// Each with its subject.
std::vector<std::pair<fs::path, std::string>> long_waits_in(const fs::path& folder) {
  std::vector<std::pair<fs::path, std::string>> found;
  for (const fs::path& path : files_named_like(folder / long_wait_file_name)) {
    if (const auto manifest = read_manifest(path)) found.emplace_back(path, manifest->subject);
  }
  return found;
}

// Scripts count on the names report.json and report.txt, so there the owner's file gives way.
void publish(const StagedFile& file, SavedFiles& saved) {
  const fs::path& path = file.path();
  std::error_code ignored;
  if ((path.filename() == json_file_name || path.filename() == "report.txt") &&
      exists(fs::symlink_status(path, ignored))) {
    saved.notes.push_back(fmt::format("{} is not as ddpdiag wrote it, and is kept as {}.",
                                      path.string(),
                                      move_to_free_name(path, path, moved_tag).string()));
  }
  const fs::path name = file.publish();
  if (name != path) {
    saved.notes.push_back(fmt::format("{} is not as ddpdiag wrote it, and stays. Its own is {}.",
                                      path.string(), name.string()));
  }
  if (path.extension() == ".html") saved.path = name;
}

}  // namespace

void prepare_output_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error{fmt::format("cannot create the folder {}: {}", folder, error.message())};
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw errno_error(fmt::format("cannot write to the folder {}", folder));
  }
}

OutputFiles render_output_files(const Report& report) {
  // First, since the rest can be made from it if the disk fills up.
  OutputFiles files{{{bundle_file_name, ""}}};
  Manifest manifest{.verdict = std::string{name_of(report.diagnosis.job.verdict)}};
  for (const Format& format : formats()) {
    const auto& [name, bytes] =
        files.contents.emplace_back(format.file_name, format.render(report));
    manifest.checksums.emplace(name, checksum_of(bytes));
  }
  files.contents[0].second = make_bundle(report.snapshots, manifest);
  for (const Snapshot& snapshot : report.snapshots) {
    for (const Process& process : snapshot.processes)
      files.processes.push_back(identity_of(snapshot, process));
  }
  return files;
}

SavedFiles save_output_files(const std::string& folder, const OutputFiles& files) {
  prepare_output_folder(folder);
  std::deque<StagedFile> staged;
  std::exception_ptr failure;
  try {
    for (const auto& [name, bytes] : files.contents)
      staged.emplace_back(fs::path{folder} / name, bytes);
  } catch (const Error&) {
    if (staged.empty()) throw;
    failure = std::current_exception();
  }
  const FolderLock lock{folder};
  clear_last_report(folder);
  SavedFiles saved;
  for (const StagedFile& file : staged) publish(file, saved);
  for (const auto& [path, subject] : long_waits_in(folder)) {
    const bool is_outdated = std::ranges::count(files.processes, subject) > 0;
    is_outdated ? void(unlink(path.c_str())) : set_bundle_aside(path, "long-wait");
  }
  if (failure) std::rethrow_exception(failure);
  return saved;
}

SavedFiles save_report(const std::string& folder, const Report& report) {
  OutputFiles files = render_output_files(RedactedReport{report}.get());
  files.processes.clear();  // Only its own `run` knows that a long wait is over.
  return save_output_files(folder, files);
}

std::string subject_of(std::span<const Snapshot> snapshots) {
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      if (process.state != RunState::gone && process.trace.source != TraceSource::none)
        return identity_of(snapshot, process);
    }
  }
  return "none";
}

void save_long_wait(const std::string& folder, std::span<const Snapshot> redacted,
                    const std::string& last_subject) {
  const StagedFile file{
      fs::path{folder} / long_wait_file_name,
      make_bundle(redacted, {.verdict = "stalled", .subject = subject_of(redacted)})};
  const FolderLock lock{folder};
  for (const auto& [path, subject] : long_waits_in(folder)) {
    if (!subject.empty() && subject == last_subject) return file.replace(path);
  }
  std::ignore = file.publish();
}

void remove_long_wait(const std::string& folder, const std::string& subject) {
  const FolderLock lock{folder};
  for (const auto& [path, its_subject] : long_waits_in(folder)) {
    if (!subject.empty() && its_subject == subject) unlink(path.c_str());
  }
}

void set_long_waits_aside(const std::string& folder) {
  if (long_waits_in(folder).empty()) return;
  const FolderLock lock{folder};
  for (const auto& [path, subject] : long_waits_in(folder)) set_bundle_aside(path, "long-wait");
}

}  // namespace ddpdiag
