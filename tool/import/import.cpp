#include "tool/import/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "inject/shared/ring_format.h"
#include "tool/bundle/bundle.h"
#include "tool/bundle/duplicates.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/import/archive.h"
#include "tool/import/dump/dump.h"
#include "tool/import/files.h"
#include "tool/import/log/lines.h"
#include "tool/import/log/logs.h"
#include "tool/import/log/ras_json.h"
#include "tool/import/machine/machine_files.h"
#include "tool/import/scan.h"
#include "tool/output/layout.h"
#include "tool/system/file.h"
#include "tool/system/parallel.h"

namespace ddpdiag {
namespace {

constexpr int max_archive_depth = 3;

// An object with a first key, unlike a log line such as "{'loss': 2.3}".
bool starts_like_json(std::string_view text) {
  return text.starts_with('{') && trimmed(text.substr(1)).starts_with('"');
}

bool is_pickle(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

bool is_ring(std::string_view bytes) {
  return bytes.starts_with({reinterpret_cast<const char*>(&ring::magic), sizeof ring::magic});
}

// A log may have holes of NULs, colour codes and some stray bytes. Of random bytes, 9% are control
// characters that no terminal uses.
bool is_binary(std::string_view bytes) {
  constexpr std::size_t sample_size = 256 << 10;
  constexpr std::size_t most_odd_percent = 4;
  std::size_t counted = 0;
  std::size_t odd = 0;
  std::size_t nuls = 0;
  const std::size_t past_hole = std::min(bytes.find_first_not_of('\0'), bytes.size());
  for (const unsigned char byte : bytes.substr(past_hole, sample_size)) {
    nuls = byte == 0 ? nuls + 1 : 0;
    const bool is_control = byte < '\a' || (byte > '\r' && byte < ' ' && byte != '\x1b');
    counted += nuls <= 2;
    odd += byte == 0 ? nuls == 2 : is_control;  // A lone NUL may be half a character of UTF-16.
  }
  return bytes.starts_with("\177ELF") || 100 * odd > most_odd_percent * counted;
}

// What else starts so is read whole.
bool is_long_log(std::string_view start) {
  const bool is_utf16 = start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  const std::string_view first_line = up_to_any(start, "\n");
  const bool is_document = starts_like_json(trimmed(start)) && !trimmed(first_line).ends_with('}');
  return !is_packed(start) && !is_pickle(start) && !is_ring(start) && !is_utf16 && !is_document &&
         !is_binary(start) && !holds(start, snapshots_signature) && LogReader::can_stream(start);
}

[[noreturn]] void refuse_unknown() {
  throw Error{
      "it is no bundle, snapshot, Flight Recorder dump or dump of stacks, and holds no line of "
      "torchrun, PyTorch, NCCL or ncclras that ddpdiag knows"};
}

// Thousands of dumps are the usual input, so they are read on several cores. Any other file, and
// any that fails, is left for the one path that handles everything.
std::vector<std::optional<Dump>> read_pickled_dumps(const std::vector<std::string>& files,
                                                    SnapshotReader& reader) {
  std::vector<std::optional<Dump>> dumps(files.size());
  std::atomic<std::size_t> next = 0;
  std::mutex sharing;
  const auto work = [&](std::size_t /*thread*/) {
    std::string bytes;
    Tree tree;
    for (std::size_t i = next++; i < files.size(); i = next++) {
      try {
        if (!is_pickle(read_file(files[i], 2).value_or(""))) continue;
        read_input(files[i], bytes);
        const Value root = parse_pickle(bytes, tree);
        if (!is_dump(tree, root)) continue;
        Dump& dump = dumps[i].emplace(read_dump(tree, root, files[i], bytes.size()));
        const std::lock_guard lock{sharing};
        reader.share(dump.trace);
      } catch (const std::exception&) {
        dumps[i].reset();
      }
    }
  };
  in_parallel(std::min(usable_cores(), files.size()), work);
  return dumps;
}

class Importer {
 public:
  explicit Importer(const RingSink& add_ring) : add_ring_{add_ring} {}

  void add_paths(std::span<const std::string> paths) {
    const std::vector<std::string> files = list_files(paths, result_.problems);
    std::vector<std::optional<Dump>> dumps = read_pickled_dumps(files, reader_);
    std::string bytes;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (std::optional<Dump>& dump = dumps[i]) {
        dumps_.push_back(std::move(*dump));
        continue;
      }
      attempt(files[i], [&] { add_file(files[i], Input{files[i], bytes}); });
    }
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
    drop_duplicates(result_.snapshots);
    int number = 0;
    for (auto* list : {&logged, &jobs}) {
      for (ImportedJob& job : *list) add_snapshots(snapshots_of(std::move(job), ++number));
    }
    machine_.add_snapshots(result_.snapshots);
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

  void add_file(const std::string& name, Input input) {
    if (starts_like_core(input.start())) {
      result_.cores.push_back(
          open_core(name, input.descriptor(), [&] { return input.next_bytes(); }));
      return;
    }
    if (input.has_more() && !name.ends_with(ring::suffix) && is_long_log(input.start())) {
      bool is_of_machine = false;
      const auto next = [&] {
        const std::string_view piece = input.next_piece();
        is_of_machine = machine_.add(name, piece);
        return piece;
      };
      if (!logs_.add(next, name) && !is_of_machine) refuse_unknown();
      return;
    }
    const std::string_view bytes = input.whole();
    unpack_allowance_ = unpack_allowance(bytes.size());
    reader_.allow_for(bytes.size());
    add_content(name, bytes, 0);
  }

  void add_content(const std::string& name, std::string_view bytes, int depth) {
    // By its name too, since its start may be damaged.
    const bool is_named_ring = name.ends_with(ring::suffix) && !is_packed(bytes);
    if ((is_ring(bytes) || is_named_ring) && add_ring_) return add_ring_(name, bytes);
    if (bytes.empty()) throw Error{"it is empty"};
    if (starts_like_core(bytes)) {
      result_.cores.push_back(open_core(name, -1, [&] { return std::exchange(bytes, {}); }));
      return;
    }
    if (is_packed(bytes)) return add_archive(name, bytes, depth + 1);
    if (is_pickle(bytes)) {
      const Value root = parse_pickle(bytes, tree_);
      if (!is_dump(tree_, root)) throw Error{"it is a pickle, but no Flight Recorder dump"};
      return add_dump(read_dump(tree_, root, name, bytes.size()));
    }
    const std::optional<std::string> decoded = from_utf16(bytes);
    std::string_view text = decoded ? *decoded : bytes;
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    if (is_binary(text)) {
      throw Error{
          "it is no bundle, ring, core or Flight Recorder dump, and a binary file is no log"};
    }
    add_text(name, text);
  }

  void add_archive(const std::string& name, std::string_view bytes, int depth) {
    if (depth > max_archive_depth) {
      throw Error{fmt::format("it is packed more than {} times over", max_archive_depth)};
    }
    // Reports that were set aside are read only if the archive holds nothing else.
    std::size_t set_aside = 0;
    std::size_t others = 0;
    unpack(bytes, unpack_allowance_, [&](const std::string& member, std::string_view content) {
      ++(is_set_aside(member) ? set_aside : others);
      if (!is_set_aside(member)) add_member(name, member, content, depth);
    });
    if (set_aside == 0 || others > 0) return;
    unpack(bytes, unpack_allowance_, [&](const std::string& member, std::string_view content) {
      add_member(name, member, content, depth);
    });
  }

  void add_member(const std::string& name, const std::string& member, std::string_view content,
                  int depth) {
    if (content.starts_with(manifest_signature)) {
      result_.verdicts.push_back(parse_manifest(content).verdict);
      return check_version(logged_number(after(content, "\"version\":")).value_or(0),
                           bundle_version);
    }
    if (is_rendered_report(member)) return;
    const std::string label = member.empty() ? name : name + "/" + member;
    attempt(label, [&] { add_content(label, content, depth); });
  }

  void add_text(const std::string& name, std::string_view text) {
    const std::string_view bare = trimmed(text);
    if (holds(text, snapshots_signature)) {
      for (const auto document : documents_in(bare)) attempt(name, [&] { add_document(document); });
      return;
    }
    std::optional<Error> damage;
    if (starts_like_json(bare) && !holds(text, ras_json_marker)) {
      // A tool such as jq may have laid it out anew, or sorted its keys.
      if (holds(text, "\"ddpdiag-snapshots\"")) return add_document(bare);
      if (bare.starts_with(manifest_signature))
        return result_.verdicts.push_back(parse_manifest(bare).verdict);
      Value root;
      try {
        root = parse_json(bare, tree_);
      } catch (const Error& error) {
        damage = error;  // It may be a log whose first record is cut short.
      }
      if (is_dump(tree_, root)) return add_dump(read_dump(tree_, root, name, text.size()));
      if (tree_.field(root, "verdict").kind == Value::Kind::string) {
        if (const auto& earlier = result_.finished_report)
          result_.problems.push_back(
              earlier->first + ": it is a finished report, and only the last of those is read");
        result_.finished_report = {name, std::string{bare}};
        return;
      }
    }
    const bool is_of_machine = machine_.add(name, text);
    if (logs_.add(text, name) || is_of_machine) return;
    if (damage) throw Error{*damage};
    refuse_unknown();
  }

  void add_dump(Dump dump) { reader_.share(dumps_.emplace_back(std::move(dump)).trace); }

  void add_document(std::string_view text) {
    // A copy of a bundle would make every rank appear twice.
    if (!document_hashes_.insert(std::hash<std::string_view>{}(text)).second) return;
    add_snapshots(reader_.read(text));
  }

  void add_snapshots(std::vector<Snapshot> snapshots) {
    std::move(snapshots.begin(), snapshots.end(), std::back_inserter(result_.snapshots));
  }

  const RingSink& add_ring_;
  Imported result_;
  std::vector<Dump> dumps_;
  LogReader logs_;
  MachineFiles machine_;
  std::set<std::size_t> document_hashes_;
  std::size_t unpack_allowance_ = 0;
  SnapshotReader reader_;
  Tree tree_;
};

}  // namespace

Imported import_paths(std::span<const std::string> paths, const RingSink& add_ring) {
  Importer importer{add_ring};
  importer.add_paths(paths);
  return std::move(importer).finish();
}

}  // namespace ddpdiag
