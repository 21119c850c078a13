// The reading half of snapshot_json.h. Documents are untrusted.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <unordered_set>
#include <utility>

#include "analyzers/program/outline.h"
#include "analyzers/program/traceback.h"
#include "tool/bundle/list_pool.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"
#include "tool/text/tree.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_calls = 1 << 22;

struct Run {
  std::uint64_t step = 0;
  std::uint64_t times = 1;
};

struct Column {
  std::vector<Run> runs;
  std::size_t length = 0;

  void expand(auto& items, auto field) const {
    using T = std::remove_reference_t<decltype(field(items[0]))>;
    std::uint64_t sum = 0;
    auto item = items.begin();
    for (const Run& run : runs) {
      for (std::uint64_t i = 0; i < run.times; ++i) {
        const auto number = static_cast<std::int64_t>(sum += run.step);
        if constexpr (std::is_floating_point_v<T>) {
          field(*item++) = static_cast<T>(number) / 1e9;
        } else {
          field(*item++) = static_cast<T>(number);
        }
      }
    }
  }
};

template <typename T>
struct Shared {
  SharedList<T> list;
  std::size_t cost = 0;  // What the analysis needs for each further rank that holds it.
};

template <typename T>
using ReadTable = std::vector<Shared<T>>;

std::size_t cost_of(const auto& list) { return list.size(); }

std::size_t cost_of(const SharedList<Call>& calls) {
  constexpr std::size_t per_unfinished_call = 512;
  const auto unfinished = std::count_if(calls.begin(), calls.end(), [](const Call& call) {
    return call.state != CallState::finished;
  });
  return calls.size() / 8 + unfinished * per_unfinished_call;
}

class Reader {
 public:
  Reader(const Tree& tree, std::size_t limit, std::size_t& allowance, ListPool& lists)
      : tree_{tree}, limit_{limit}, allowance_{allowance}, lists_{lists} {}

  std::vector<Snapshot> document(Value root) {
    read_field(root, "columns", columns_);
    tables_.for_each([&](const char* name, auto& table) { read_field(root, name, table); });
    std::vector<Snapshot> snapshots;
    read_field(root, "snapshots", snapshots);
    return snapshots;
  }

 private:
  using Kind = Value::Kind;

  void expect(bool condition, const char* what) const {
    if (!condition) throw Error{fmt::format("its field \"{}\" is not {}", field_, what)};
  }

  void charge(std::size_t count, std::size_t size = 1) {
    if (count > allowance_ / size) {
      throw Error{fmt::format("it expands to more than {} GiB", limit_ >> 30)};
    }
    allowance_ -= count * size;
  }

  void read_field(Value object, std::string_view name, auto& value) {
    const Value found = tree_.field(object, name);
    if (found.kind == Kind::none) return;
    const std::string_view outer = std::exchange(field_, name);
    read(found, value);
    field_ = outer;
  }

  template <typename T>
  void read(Value json, T& value) {
    if constexpr (std::is_enum_v<T>) {
      expect(json.kind == Kind::string, "a name");
      constexpr auto names = stored::names(T{});
      const auto found = std::find(names.begin(), names.end(), json.text());
      if (found != names.end()) value = static_cast<T>(found - names.begin());
    } else if constexpr (std::is_integral_v<T>) {
      // A tree holds the upper half of 64 unsigned bits as negative numbers.
      expect(json.kind == Kind::integer &&
                 (sizeof(T) == sizeof json.number || std::in_range<T>(json.number)),
             "an integer in range");
      value = static_cast<T>(json.number);
    } else if constexpr (stored::Optional<T>) {
      if (!value) charge(sizeof *value);
      read(json, value ? *value : value.emplace());
    } else {
      read_object(json, value);
    }
  }

  void read_object(Value json, auto& value) {
    expect(json.kind == Kind::dict, "an object");
    if (tree_.items(json).empty()) return;
    stored::fields(value,
                   [&](std::string_view name, auto& field) { read_field(json, name, field); });
  }

  void read(Value json, Process& process) {
    const std::size_t before = allowance_;
    if (const Value like = tree_.field(json, "like"); like.kind != Kind::none) {
      const auto& [earlier, cost] = look_up(like, processes_);
      charge(cost);
      process = *earlier;
    }
    read_object(json, process);
    // Earlier releases stored the text.
    if (const Value tail = tree_.field(json, "stderr_tail"); tail.kind == Kind::string) {
      charge(tail.text().size(), 8);
      process.printed = read_printed(tail.text());
    }
    processes_.emplace_back(&process, before - allowance_);
  }

  void read(Value json, bool& value) {
    expect(json.kind == Kind::integer, "true or false");
    value = json.number != 0;
  }

  void read(Value json, double& value) {
    expect(json.kind == Kind::integer || json.kind == Kind::real, "a number");
    value = json.as_real();
  }

  void read(Value json, std::string& text) {
    expect(json.kind == Kind::string, "a string");
    text = json.text();
    charge(text.size());
  }

  template <typename T>
  void read(Value json, std::vector<T>& items) {
    expect(json.kind == Kind::list, "a list");
    const std::span<const Value> values = tree_.items(json);
    charge(values.size() - std::min(items.size(), values.size()), sizeof(T));
    items.resize(values.size());
    for (std::size_t i = 0; i < items.size(); ++i) read(values[i], items[i]);
  }

  template <typename Key, typename T>
  void read(Value json, std::map<Key, T>& items) {
    expect(json.kind == Kind::dict, "an object");
    tree_.for_each_field(json, [&](std::string_view name, Value value) {
      charge(name.size() + 128);
      Key key{};
      if constexpr (std::is_integral_v<Key>) {
        expect(std::from_chars(name.data(), name.data() + name.size(), key).ec == std::errc{},
               "keyed by numbers");
      } else {
        key = name;
      }
      read(value, items[key]);
    });
  }

  void read(Value json, Column& column) {
    expect(json.kind == Kind::list, "a list of lists");
    column.runs.reserve(tree_.items(json).size());
    for (const Value item : tree_.items(json)) {
      const std::span<const Value> pair = tree_.items(item);
      const bool repeats = pair.size() == 2;
      std::int64_t step = 0;
      std::uint32_t times = 1;
      read(repeats ? pair[0] : item, step);
      if (repeats) read(pair[1], times);
      if (times > 0) column.runs.push_back({static_cast<std::uint64_t>(step), times});
      column.length += times;
    }
  }

  template <typename T>
  void read(Value json, Shared<T>& shared) {
    shared.list = read_shared<T>(json);
    shared.cost = cost_of(shared.list);
  }

  // One that another document had too takes time, but no memory.
  template <typename T>
  SharedList<T> read_shared(Value json) {
    const std::size_t before = allowance_;
    std::vector<T> items;
    read(json, items);
    SharedList<T> list{std::move(items)};
    if (lists_.share(list)) allowance_ = before - (before - allowance_) / 64;
    return list;
  }

  template <typename T>
  const T& look_up(Value json, const std::vector<T>& pool) {
    std::size_t index = 0;
    read(json, index);
    expect(index < pool.size(), "the index of a shared table");
    return pool[index];
  }

  template <typename T>
  void read(Value json, SharedList<T>& list) {
    const Shared<T>& shared = look_up(json, tables_.of<T>());
    charge(shared.cost);
    list = shared.list;
  }

  void read(Value json, SharedList<Rank>& members) {
    const auto [entry, is_new] = members_.try_emplace(&look_up(json, columns_));
    if (is_new) entry->second = read_shared<Rank>(json);
    members = entry->second;
  }

  void read(Value json, std::vector<int>& numbers) {
    const Column& column = look_up(json, columns_);
    charge(column.length, sizeof(int));
    numbers.resize(column.length);
    column.expand(numbers, [](int& number) -> int& { return number; });
  }

  template <stored::ByColumn T>
  void read(Value json, std::vector<T>& items) {
    expect(json.kind == Kind::dict, "an object");
    std::size_t length = 0;
    read_field(json, "length", length);
    charge(length, sizeof(T));
    expect(length <= max_calls, "a list of at most 4,194,304 calls");
    items.assign(length, T{});
    stored::columns(T{}, [&](const char* name, auto field) {
      const Value found = tree_.field(json, name);
      if (found.kind == Kind::none) return;
      const Column& column = look_up(found, columns_);
      expect(column.length == length, "made of columns of one length");
      column.expand(items, field);
    });
    if constexpr (std::is_same_v<T, Call>) {
      for (Call& call : items) {
        if (call.op.kind > OpKind::recv) call.op.kind = OpKind::unknown;
        if (call.state > CallState::failed) call.state = CallState::pending;
      }
    }
  }

  const Tree& tree_;
  std::size_t limit_;
  std::size_t& allowance_;
  ListPool& lists_;
  std::string_view field_;
  std::vector<Column> columns_;
  std::vector<std::pair<const Process*, std::size_t>> processes_;  // With what each was charged.
  stored::Tables<ReadTable> tables_;
  std::unordered_map<const Column*, SharedList<Rank>> members_;
};

// A site past the table means "unknown" throughout the model, and a peer is whatever the program
// passed. Every other index must be in range.
class Validator {
 public:
  void check(Process& process) {
    Trace& trace = process.trace;
    const auto require = [&](bool condition, const char* what) {
      if (!condition) throw Error{fmt::format("its process {} has {}", process.pid, what)};
    };
    const auto check_communicator = [&](int index) {
      require(index >= -1 && index < std::ssize(trace.communicators),
              "a reference to a communicator that is not there");
    };
    if (trace.sites.empty()) trace.sites = {Stack{}};
    for (const Model& model : trace.models) check_communicator(model.communicator);
    for (const Thread& thread : process.threads) {
      if (thread.wait) check_communicator(thread.wait->communicator);
    }
    for (const Communicator& communicator : trace.communicators) {
      require(is_sound(communicator), "a communicator whose size, members or calls do not agree");
    }
    require(std::ranges::is_sorted(trace.starts, {}, &CallStart::order), "starts out of order");
  }

  void check(Sources& sources) {
    for (const auto& [file, outline] : sources.outlines) {
      if (!was_checked(outline) && !is_sound_outline(outline.items()))
        throw Error{"it has an outline of a source file whose statements are out of order"};
    }
    // Earlier releases stored only the text.
    for (auto& [file, lines] : sources.lines) {
      lines.erase(lines.begin(), lines.lower_bound(1));
      if (!sources.outlines.contains(file)) sources.outlines[file] = parse_outline(file, lines);
    }
  }

 private:
  bool is_sound(const Communicator& communicator) {
    const auto is_rank = [](Rank rank) { return rank >= 0 && rank < max_world_size; };
    const auto& members = communicator.members;
    const auto& calls = communicator.collectives;
    return communicator.size >= 0 && communicator.size <= max_world_size &&
           communicator.group_rank >= -1 &&
           communicator.group_rank < (communicator.size > 0 ? communicator.size : max_world_size) &&
           (members.empty() || std::ssize(members) == communicator.size) &&
           (was_checked(members) || std::ranges::all_of(members, is_rank)) &&
           (was_checked(calls) || std::ranges::is_sorted(calls, {}, &Call::seq));
  }

  bool was_checked(const auto& list) { return !checked_.insert(list.identity()).second; }

  std::unordered_set<const void*> checked_;
};

}  // namespace

void check_version(std::uint64_t version, int newest) {
  if (std::cmp_less_equal(version, newest)) return;
  throw Error{fmt::format("it has format version {}, and this ddpdiag reads up to {}: upgrade it",
                          version, newest)};
}

std::vector<std::string_view> documents_in(std::string_view output) {
  std::vector<std::string_view> documents;
  for (auto at = output.find(snapshots_signature); at != std::string_view::npos;) {
    const std::string_view line = output.substr(at, output.find('\n', at) - at);
    documents.push_back(line.substr(0, line.find('\r')));
    at = output.find(snapshots_signature, at + documents.back().size());
  }
  return documents;
}

SnapshotReader::SnapshotReader() : lists_{std::make_unique<ListPool>()} {}
SnapshotReader::~SnapshotReader() = default;

void SnapshotReader::allow_for(std::size_t file_size) {
  constexpr std::size_t per_byte = 64;
  const std::size_t more = std::min(per_byte * file_size, max_expanded_size - limit_);
  limit_ += more;
  allowance_ += more;
}

void SnapshotReader::share(Trace& trace) { lists_->share(trace); }

std::vector<Snapshot> SnapshotReader::read(std::string_view text) {
  Tree tree;
  const Value root = parse_json(text, tree, Trailing::refused);
  const Value version = tree.field(root, "version");
  if (tree.field(root, "format").text() != "ddpdiag-snapshots" ||
      version.kind != Value::Kind::integer || version.number < 0) {
    throw Error{"it does not hold ddpdiag's snapshots"};
  }
  check_version(version.number, document_version);
  std::size_t left = allowance_;
  std::vector<Snapshot> snapshots = Reader{tree, limit_, left, *lists_}.document(root);
  Validator validator;
  for (Snapshot& snapshot : snapshots) {
    for (Process& process : snapshot.processes) validator.check(process);
    validator.check(snapshot.sources);
  }
  allowance_ = left;
  return snapshots;
}

}  // namespace ddpdiag
