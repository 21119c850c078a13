#include "tool/import/import.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tool/bundle/bundle.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/import/archive.h"
#include "tool/import/dump/dump.h"
#include "tool/import/log/lines.h"
#include "tool/import/log/logs.h"
#include "tool/import/scan.h"
#include "tool/report/formats.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

constexpr int max_folder_depth = 8;
constexpr int max_archive_depth = 3;

// Unlike read_file it takes pipes, since the user named this one.
void read_input(const std::string& path, std::string& bytes) {
  const Descriptor file{path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw errno_error("cannot open it");
  std::size_t size = 0;
  for (std::size_t room = status.st_size + 1;; room = std::max(room, size + (1 << 16))) {
    if (std::max<std::size_t>(size, status.st_size) > max_file_size) {
      throw Error{fmt::format("it is larger than {} GiB; of a log, give the end (tail -c 500M)",
                              max_file_size >> 30)};
    }
    bytes.resize(room);
    const ssize_t got = read(file.get(), bytes.data() + size, room - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw errno_error("cannot read it");
    size += std::max<ssize_t>(got, 0);
  }
  bytes.resize(size);
}

// Reports quote logs, and would be read as logs.
bool is_rendered_report(const fs::path& path) {
  const auto all = formats();
  return std::any_of(all.begin(), all.end(),
                     [&](const Format& format) { return path.filename() == format.file_name; });
}

// An object with a first key, unlike a log line such as "{'loss': 2.3}".
bool starts_like_json(std::string_view text) {
  return text.starts_with('{') && trimmed(text.substr(1)).starts_with('"');
}

class Importer {
 public:
  void add_path(const std::string& path, int depth = 0) {
    attempt(path, [&] {
      std::error_code error;
      if (const fs::path real = fs::canonical(path, error); !error && !seen_.insert(real).second) {
        return;
      }
      if (fs::is_directory(path, error)) return add_folder(path, depth);
      read_input(path, bytes_);
      unpack_allowance_ = unpack_allowance(bytes_.size());
      add_content(path, bytes_, 0);
    });
  }

  Imported finish() && {
    std::vector<ImportedJob> jobs = jobs_of_dumps(std::move(dumps_));
    if (jobs.size() > 1) {
      result_.problems.push_back(fmt::format(
          "the dumps come from {} jobs, as their ranks, groups or times show: each is analysed "
          "on its own",
          jobs.size()));
    }
    std::vector<ImportedJob> logged = std::move(logs_).finish();
    if (jobs.size() == 1 && !logged.empty() && may_be_one_job(jobs[0], logged.back())) {
      add_log_to_dumps(jobs[0], std::move(logged.back()));
      logged.pop_back();
    }
    int number = 0;
    for (auto* list : {&logged, &jobs}) {
      for (ImportedJob& job : *list) add_snapshots(snapshots_of(std::move(job), ++number));
    }
    return std::move(result_);
  }

 private:
  void attempt(const std::string& name, auto action) {
    try {
      action();
    } catch (const Error& error) {
      result_.problems.push_back(fmt::format("{}: {}", name, error.what()));
    }
  }

  // Dumps say more about calls than a log does, and a log alone says how ranks ended.
  static void add_log_to_dumps(ImportedJob& job, ImportedJob log) {
    for (auto& [number, rank] : log.ranks) rank.process.trace = {};
    log.gaps = {"The logs and the dumps are taken to come from one run."};
    absorb(job, std::move(log));
  }

  void add_folder(const fs::path& folder, int depth) {
    if (depth > max_folder_depth) {
      throw Error{fmt::format("it lies more than {} folders deep", max_folder_depth)};
    }
    std::error_code error;
    const bool is_output = fs::exists(folder / bundle_file_name, error);
    std::vector<std::string> paths;
    for (fs::directory_iterator entry{folder, error}; !error && entry != fs::directory_iterator{};
         entry.increment(error)) {
      const fs::path& path = entry->path();
      std::error_code ignored;
      const bool is_data = entry->is_regular_file(ignored) ||
                           (entry->is_directory(ignored) && !entry->is_symlink(ignored));
      const bool is_aside = path.filename().native().starts_with('.') || path.extension() == ".tmp";
      if (is_data && !is_aside && !(is_output && is_rendered_report(path))) paths.push_back(path);
    }
    if (error) throw Error{"cannot list it: " + error.message()};
    if (paths.empty() && depth == 0) throw Error{"it holds no file"};
    std::sort(paths.begin(), paths.end());
    for (const std::string& path : paths) add_path(path, depth + 1);
  }

  void add_content(const std::string& name, std::string_view bytes, int depth) {
    if (bytes.empty()) throw Error{"it is empty"};
    if (is_packed(bytes)) return add_archive(name, bytes, depth + 1);
    if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
      const Value root = parse_pickle(bytes, tree_);
      if (!is_dump(tree_, root)) throw Error{"it is a pickle, but no Flight Recorder dump"};
      return dumps_.push_back(read_dump(tree_, root, name, bytes.size()));
    }
    const std::optional<std::string> decoded = from_utf16(bytes);
    std::string_view text = decoded ? *decoded : bytes;
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    add_text(name, trimmed(text));
  }

  void add_archive(const std::string& name, std::string_view bytes, int depth) {
    if (depth > max_archive_depth) {
      throw Error{fmt::format("it is packed more than {} times over", max_archive_depth)};
    }
    unpack(bytes, unpack_allowance_, [&](const std::string& member, std::string_view content) {
      if (content.starts_with(manifest_signature)) {
        return check_version(leading_number(after(content, "\"version\":")).value_or(0));
      }
      if (is_rendered_report(member)) return;
      const std::string label = member.empty() ? name : name + "/" + member;
      attempt(label, [&] { add_content(label, content, depth); });
    });
  }

  void add_text(const std::string& name, std::string_view text) {
    if (holds(text, snapshots_signature)) return add_snapshot_lines(name, text);
    if (starts_like_json(text)) {
      const std::string_view head = text.substr(0, 100);
      if (holds(head, "\"ddpdiag-snapshots\"")) return add_document(text);
      if (text.starts_with(manifest_signature)) return;
      const Value root = parse_json(text, tree_);
      if (is_dump(tree_, root)) return dumps_.push_back(read_dump(tree_, root, name, text.size()));
      if (logs_.add_ras_json(tree_, root)) return;
      if (tree_.field(root, "verdict").kind == Value::Kind::string) {
        throw Error{fmt::format("it is a finished report: give the {} that was beside it",
                                bundle_file_name)};
      }
    }
    if (!logs_.add(text)) {
      throw Error{
          "it is no bundle, snapshot or Flight Recorder dump, and holds no line of "
          "torchrun, PyTorch's watchdog, NCCL or ncclras that ddpdiag knows"};
    }
  }

  // Several hosts' `collect` may share a stream with a login banner or srun's labels.
  void add_snapshot_lines(const std::string& name, std::string_view text) {
    for (auto at = text.find(snapshots_signature); at != npos;) {
      const std::size_t end = text.find('\n', at);
      attempt(name, [&] { add_document(text.substr(at, end - at)); });
      at = text.find(snapshots_signature, end);
    }
  }

  void add_document(std::string_view text) {
    // A copy of a bundle would make every rank appear twice.
    if (!document_hashes_.insert(std::hash<std::string_view>{}(text)).second) return;
    add_snapshots(snapshots_from_json(text, memory_allowance_));
  }

  void add_snapshots(std::vector<Snapshot> snapshots) {
    std::move(snapshots.begin(), snapshots.end(), std::back_inserter(result_.snapshots));
  }

  Imported result_;
  std::vector<Dump> dumps_;
  LogReader logs_;
  std::set<fs::path> seen_;
  std::set<std::size_t> document_hashes_;
  std::size_t unpack_allowance_ = 0;
  std::size_t memory_allowance_ = max_expanded_size;
  // Reused from file to file.
  std::string bytes_;
  Tree tree_;
};

}  // namespace

Imported import_paths(std::span<const std::string> paths) {
  Importer importer;
  for (const std::string& path : paths) importer.add_path(path);
  return std::move(importer).finish();
}

}  // namespace ddpdiag
