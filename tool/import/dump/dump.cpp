#include "tool/import/dump/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "inject/shared/packed_shape.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/flight_recorder/recorder_trace.h"
#include "tool/import/scan.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::string_view any_digit = "0123456789";
constexpr std::size_t max_expansion = 256;

// Browsers and file managers name a second copy "trace_3 (1).json" or "trace_3 copy 2.json".
std::string without_copy_number(std::string path) {
  const std::size_t name = path.rfind('/') + 1;
  for (const auto& [opening, closing] : {std::pair{"(", ")"}, {"opy ", ""}}) {
    for (auto at = path.find(opening, name); at != npos; at = path.find(opening, at + 1)) {
      const std::size_t digits = at + std::string_view{opening}.size();
      const std::size_t end = std::min(path.find_first_not_of(any_digit, digits), path.size());
      const bool follows_rank = path.find_first_of(any_digit, name) < at;
      if (follows_rank && std::string_view{path}.substr(end).starts_with(closing))
        std::fill(&path[digits], &path[end], 'x');
    }
  }
  return path;
}

// The number after "rank" in the file's name, else its last number, else that of a "rank" folder.
std::size_t rank_position(std::string_view path) {
  const std::size_t name = path.rfind('/') + 1;
  std::size_t labelled = path.rfind("rank");
  if (labelled != npos) labelled = path.find_first_not_of("_-=.", labelled + 4);
  if (labelled != npos && any_digit.find(path[labelled]) == npos) labelled = npos;
  if (labelled != npos && labelled >= name) return labelled;
  if (path.ends_with(".bz2")) path.remove_suffix(4);
  const std::size_t last = path.find_last_of(any_digit);
  return last != npos && last >= name ? path.find_last_not_of(any_digit, last) + 1 : labelled;
}

void identify(Dump& dump, const std::string& path) {
  const std::size_t at = rank_position(without_copy_number(path));
  const auto rank = at == npos ? std::nullopt : leading_rank(std::string_view{path}.substr(at));
  if (!rank) {
    throw Error{"it is a Flight Recorder dump, but its name holds no rank: name it like trace_3"};
  }
  dump.rank = *rank;
  dump.series = path.substr(0, at) + "N" +
                path.substr(std::min(path.find_first_not_of(any_digit, at), path.size()));
}

// "[0, 1, 2]".
std::vector<Rank> parse_members(std::string_view text) {
  std::vector<Rank> members;
  for (auto at = text.find_first_of(any_digit); at != npos;
       at = text.find_first_of(any_digit, text.find_first_not_of(any_digit, at))) {
    const auto rank = leading_rank(text.substr(at));
    if (!rank || members.size() == max_world_size) {
      throw Error{fmt::format("it has a group of more than {} ranks", max_world_size)};
    }
    members.push_back(*rank);
  }
  return members;
}

enum class Key : std::uint8_t {
  other,
  record_id,
  pg_id,
  process_group,
  collective_seq_id,
  p2p_seq_id,
  profiling_name,
  input_sizes,
  output_sizes,
  input_dtypes,
  output_dtypes,
  time_created_ns,
  time_completed_ns,
  duration_ms,
  thread_id,
  frames,
  retired,
  state,
  filename,
  name,
  line
};

// A pickle holds each key's text once, so a key is compared only where it lies somewhere new.
class KeyCache {
 public:
  Key key_of(std::string_view text) {
    Known& known = known_[reinterpret_cast<std::uintptr_t>(text.data()) / 4 % known_.size()];
    if (known.text.data() != text.data() || known.text.size() != text.size())
      known = {text, look_up(text)};
    return known.key;
  }

 private:
  struct Known {
    std::string_view text;
    Key key = Key::other;
  };

  static Key look_up(std::string_view text) {
    using enum Key;
    static constexpr Known keys[] = {{"record_id", record_id},
                                     {"pg_id", pg_id},
                                     {"process_group", process_group},
                                     {"collective_seq_id", collective_seq_id},
                                     {"seq_id", collective_seq_id},
                                     {"p2p_seq_id", p2p_seq_id},
                                     {"profiling_name", profiling_name},
                                     {"input_sizes", input_sizes},
                                     {"output_sizes", output_sizes},
                                     {"input_dtypes", input_dtypes},
                                     {"output_dtypes", output_dtypes},
                                     {"time_created_ns", time_created_ns},
                                     {"time_discovered_completed_ns", time_completed_ns},
                                     {"duration_ms", duration_ms},
                                     {"thread_id", thread_id},
                                     {"frames", frames},
                                     {"retired", retired},
                                     {"state", state},
                                     {"filename", filename},
                                     {"name", name},
                                     {"line", line}};
    const Known* found = std::ranges::find(keys, text, &Known::text);
    return found == std::end(keys) ? other : found->key;
  }

  std::array<Known, 512> known_;
};

class DumpReader {
 public:
  DumpReader(const Tree& tree, std::size_t file_size)
      : tree_{tree}, allowance_{max_expansion * file_size} {}

  void read(Value root, Dump& dump) {
    contents_.rank = dump.rank;
    const std::span<const Value> entries = items(tree_.field(root, "entries"));
    charge(entries.size() * 2 * sizeof(RecorderEntry));
    // Those of the dump before are used again, with the memory of their lists.
    thread_local std::vector<RecorderEntry> spare;
    contents_.entries.swap(spare);
    contents_.entries.resize(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) read_entry(entries[i], contents_.entries[i]);
    fields(tree_.field(root, "pg_config"),
           [&](std::string_view name, Value config) { read_group(name, config, dump); });
    fields(tree_.field(root, "pg_status"), [&](std::string_view id, Value status) {
      const Value last = tree_.field(status, "last_completed_collective");
      // JSON dumps have it as text.
      const std::int64_t seq = logged_number(last.text()).value_or(last.integer());
      if (const auto pg_id = logged_number(id); pg_id && seq > 0)
        contents_.last_completed[*pg_id] = seq;
    });
    dump.entry_count = entries.size();
    if (!entries.empty()) {
      dump.from_start = contents_.entries.front().record_id == 0;
      dump.first_time = contents_.entries.front().time;
      dump.last_time = contents_.entries.back().time;
    }
    dump.trace = recorder_trace(contents_);
    contents_.entries.swap(spare);
    forget_old_starts(dump.trace);
  }

 private:
  void charge(std::size_t bytes) {
    if (bytes > allowance_) {
      throw Error{fmt::format("it expands to more than {} times its size", max_expansion)};
    }
    allowance_ -= bytes;
  }

  std::span<const Value> items(Value list) {
    charge(tree_.items(list).size());
    return tree_.items(list);
  }

  std::string_view text(Value value) {
    charge(value.text().size());
    return value.text();
  }

  void fields(Value dict, auto visit) {
    charge(tree_.items(dict).size());
    tree_.for_each_field(dict, visit);
  }

  void read_entry(Value dict, RecorderEntry& entry) {
    entry = {.input_counts = std::move(entry.input_counts),
             .output_counts = std::move(entry.output_counts)};
    entry.input_counts.clear();
    entry.output_counts.clear();
    Value input_types;
    Value output_types;
    std::int64_t created = 0;
    std::int64_t completed = 0;
    double gpu_milliseconds = 0;
    fields(
        dict, [&](std::string_view key, Value value) __attribute__((always_inline)) {
          // clang-format off
      switch (keys_.key_of(key)) {
        case Key::record_id: entry.record_id = value.integer(); break;
        case Key::pg_id: entry.pg_id = value.integer(); break;
        case Key::process_group: read_group_name(value, entry); break;
        case Key::collective_seq_id: entry.collective_seq_id = value.integer(); break;
        case Key::p2p_seq_id: entry.p2p_seq_id = value.integer(); break;
        case Key::profiling_name: entry.profiling_name = text(value); break;
        case Key::input_sizes: entry.input_shape = read_counts(value, entry.input_counts); break;
        case Key::output_sizes: entry.output_shape = read_counts(value, entry.output_counts); break;
        case Key::input_dtypes: input_types = value; break;
        case Key::output_dtypes: output_types = value; break;
        case Key::time_created_ns: created = value.integer(); break;
        case Key::time_completed_ns: completed = value.integer(); break;
        case Key::duration_ms: gpu_milliseconds = value.as_real(); break;
        case Key::thread_id: entry.thread = thread_number(text(value)); break;
        case Key::frames: entry.site = site(value); break;
        case Key::retired: entry.retired = value.integer() != 0; break;
        case Key::state: entry.completed = value.text() == "completed"; break;
        default: break;
      }
          // clang-format on
        });
    if (entry.profiling_name.empty()) throw Error{"it has an entry that names no operation"};
    entry.type = first_type(input_types);
    if (entry.type == DataType::unknown) entry.type = first_type(output_types);
    entry.time = static_cast<Seconds>(created) / 1e9;
    // On a GPU the watchdog discovers an end much later than it happens.
    if (gpu_milliseconds > 0 && std::isfinite(gpu_milliseconds)) {
      entry.duration = gpu_milliseconds / 1e3;
      contents_.has_gpu_times = true;
    } else if (created > 0 && completed > created && entry.profiling_name.starts_with("gloo")) {
      entry.duration = static_cast<Seconds>(completed - created) / 1e9;
    }
    if (entry.group_name.empty()) entry.group_name = std::to_string(entry.pg_id);
    const std::string*& used = used_by_id_[entry.pg_id % used_by_id_.size()];
    if (used == nullptr || *used != entry.group_name)
      used = &*used_groups_.insert(entry.group_name).first;
  }

  void read_group_name(Value pair, RecorderEntry& entry) {
    const std::span<const Value> names = items(pair);
    if (!names.empty()) entry.group_name = text(names[0]);
    if (names.size() > 1) entry.group_description = text(names[1]);
  }

  // Returns the packed shape of the last tensor.
  std::uint32_t read_counts(Value tensors, std::vector<std::int64_t>& counts) {
    counts.clear();
    for (const Value tensor : items(tensors)) {
      charge(sizeof(std::int64_t));
      sizes_.clear();
      for (const Value size : items(tensor)) sizes_.push_back(size.integer());
      counts.push_back(element_count(sizes_));
    }
    return counts.empty() ? 0 : pack_shape(sizes_);
  }

  DataType first_type(Value names) {
    const std::span<const Value> all = items(names);
    if (all.empty()) return DataType::unknown;
    if (const std::string_view name = all.front().text(); name != last_type_.first)
      last_type_ = {name, recorded_type(name)};
    return last_type_.second;
  }

  // The dump has a pthread_t, which tells threads apart but is no tid.
  int thread_number(std::string_view id) {
    return threads_.try_emplace(id, static_cast<int>(threads_.size()) + 1).first->second;
  }

  struct FrameView {
    std::string_view file;
    std::string_view function;
    int line = 0;

    // A pickle holds equal texts once.
    [[nodiscard]] bool is_same(const FrameView& other) const {
      const auto lie_alike = [](std::string_view a, std::string_view b) {
        return a.data() == b.data() && a.size() == b.size();
      };
      return line == other.line && lie_alike(file, other.file) &&
             lie_alike(function, other.function);
    }
  };

  struct RecentSite {
    std::vector<FrameView> views;
    SiteId id = 0;
  };

  SiteId site(Value frames) {
    views_.clear();
    std::size_t lines = 0;
    for (const Value dict : items(frames)) {
      charge(sizeof(Frame));
      FrameView& view = views_.emplace_back();
      fields(dict, [&](std::string_view name, Value value) {
        const Key key = keys_.key_of(name);
        if (key == Key::filename) view.file = text(value);
        if (key == Key::name) view.function = text(value);
        if (key == Key::line) view.line = static_cast<int>(value.integer());
      });
      lines = 31 * lines + view.line;
    }
    if (views_.empty()) return 0;
    RecentSite& recent = recent_sites_[lines % recent_sites_.size()];
    if (!std::ranges::equal(views_, recent.views, &FrameView::is_same))
      recent = {views_, site_of_views()};
    return recent.id;
  }

  SiteId site_of_views() {
    key_.clear();
    for (const FrameView& view : views_) {
      key_.append(view.file).append(1, '\0').append(view.function).append(1, '\0');
      key_.append(reinterpret_cast<const char*>(&view.line), sizeof view.line);
    }
    const auto [place, is_new] =
        site_ids_.try_emplace(key_, static_cast<SiteId>(contents_.sites.size()));
    if (is_new) {
      Stack& stack = contents_.sites.emplace_back();
      for (const auto& [file, function, line] : views_) {
        stack.push_back({std::string{file}, line, std::string{function}});
      }
    }
    return place->second;
  }

  void read_group(std::string_view name, Value config, Dump& dump) {
    charge(name.size() + 2 * tree_.items(config).size() + sizeof(Communicator));
    const std::string_view ranks = text(tree_.field(config, "ranks"));
    const std::string_view description = text(tree_.field(config, "desc"));
    RecorderGroup group{.name = std::string{name},
                        .members = parse_members(ranks),
                        .is_world = description == "default_pg",
                        .description = std::string{description}};
    if (group.is_world) dump.world_size = static_cast<int>(group.members.size());
    for (const Rank member : group.members)
      dump.highest_member = std::max(dump.highest_member, member);
    // Up to 2.14 Gloo files every group under "", each overwriting the last.
    if (name.empty() || group.members.empty()) return;
    if (std::find(group.members.begin(), group.members.end(), dump.rank) == group.members.end()) {
      if (!group.is_world) return;
      throw Error{fmt::format("its name says rank {}, but it is a dump of a job of {} ranks",
                              dump.rank, dump.world_size)};
    }
    dump.group_hashes[group.name] = std::hash<std::string_view>{}(ranks);
    if (!used_groups_.contains(group.name)) group.backends = {""};
    contents_.groups.push_back(std::move(group));
  }

  const Tree& tree_;
  std::size_t allowance_;
  RecorderContents contents_;
  std::set<std::string> used_groups_;
  std::map<std::string_view, int> threads_;
  std::unordered_map<std::string, SiteId> site_ids_;
  std::array<const std::string*, 16> used_by_id_{};  // Into `used_groups_`.
  KeyCache keys_;
  std::array<RecentSite, 61> recent_sites_;
  std::pair<std::string_view, DataType> last_type_{"", DataType::unknown};
  // Scratch space, kept between entries.
  std::vector<std::int64_t> sizes_;
  std::vector<FrameView> views_;
  std::string key_;
};

}  // namespace

bool is_dump(const Tree& tree, Value root) {
  return tree.field(root, "version").kind == Value::Kind::string &&
         (tree.field(root, "entries").is_container() ||
          tree.field(root, "pg_config").is_container());
}

Dump read_dump(const Tree& tree, Value root, const std::string& path, std::size_t file_size) {
  const std::string_view version = tree.field(root, "version").text();
  if (logged_number(version) > 2) {
    throw Error{
        fmt::format("it is a Flight Recorder dump of version {}, and this ddpdiag reads up "
                    "to 2.x: upgrade it",
                    version.substr(0, 20))};
  }
  Dump dump;
  identify(dump, path);
  DumpReader{tree, file_size}.read(root, dump);
  return dump;
}

}  // namespace ddpdiag
