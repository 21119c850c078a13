// The reading half of snapshot_json.h. Documents are untrusted.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "tool/bundle/fields.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

using Json = nlohmann::json;

constexpr int max_depth = 32;

void check_depth(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > max_depth) {
      throw Error{fmt::format("its JSON is nested more than {} deep", max_depth)};
    }
  }
}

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
  T value;
  std::size_t size = 0;  // The memory that a copy takes.
};

// Shared values are copied into place last, once their total size is known to be allowed. Lists are
// sized before they are filled, so the places stay valid until then.
class Reader {
 public:
  explicit Reader(std::size_t& allowance) : allowance_{allowance} {}

  std::vector<Snapshot> document(const Json& root) {
    read_field(root, "columns", columns_);
    read_field(root, "stacks", stacks_);
    read_field(root, "site_tables", site_tables_);
    std::vector<Snapshot> snapshots;
    read_field(root, "snapshots", snapshots);
    for (const auto& expand : expansions_) expand();
    return snapshots;
  }

 private:
  void expect(bool condition, const char* what) const {
    if (!condition) throw Error{fmt::format("its field \"{}\" is not {}", field_, what)};
  }

  void charge(std::size_t count, std::size_t size = 1) {
    if (count > allowance_ / size) {
      throw Error{fmt::format("it expands to more than {} GiB", max_expanded_size >> 30)};
    }
    allowance_ -= count * size;
  }

  void read_field(const Json& object, const char* name, auto& value) {
    const auto found = object.find(name);
    if (found == object.end() || found->is_null()) return;
    const char* outer = std::exchange(field_, name);
    read(*found, value);
    field_ = outer;
  }

  template <typename T>
  void read(const Json& json, T& value) {
    if constexpr (std::is_enum_v<T>) {
      expect(json.is_string(), "a name");
      constexpr auto names = stored::names(T{});
      const auto found = std::find(names.begin(), names.end(), json.get_ref<const std::string&>());
      if (found != names.end()) value = static_cast<T>(found - names.begin());
    } else if constexpr (std::is_integral_v<T>) {
      expect(json.is_number_integer() &&
                 (json.is_number_unsigned() ? std::in_range<T>(json.get<std::uint64_t>())
                                            : std::in_range<T>(json.get<std::int64_t>())),
             "an integer in range");
      value = json.get<T>();
    } else {
      expect(json.is_object(), "an object");
      stored::fields(value, [&](const char* name, auto& field) { read_field(json, name, field); });
    }
  }

  void read(const Json& json, bool& value) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  }

  void read(const Json& json, double& value) {
    expect(json.is_number(), "a number");
    value = json.get<double>();
  }

  void read(const Json& json, std::string& text) {
    expect(json.is_string(), "a string");
    text = json.get_ref<const std::string&>();
    charge(text.size());
  }

  template <typename T>
  void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }

  template <typename T>
  void read_list(const Json& json, std::vector<T>& items) {
    expect(json.is_array(), "a list");
    charge(json.size(), sizeof(T));
    items.resize(json.size());
    for (std::size_t i = 0; i < items.size(); ++i) read(json[i], items[i]);
  }

  template <typename T>
  void read(const Json& json, std::vector<T>& items) {
    read_list(json, items);
  }

  template <typename Key, typename T>
  void read(const Json& json, std::map<Key, T>& items) {
    expect(json.is_object(), "an object");
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      charge(name.size() + 128);
      Key key{};
      if constexpr (std::is_integral_v<Key>) {
        expect(std::from_chars(name.data(), name.data() + name.size(), key).ec == std::errc{},
               "keyed by numbers");
      } else {
        key = name;
      }
      read(value, items[key]);
    }
  }

  void read(const Json& json, Column& column) {
    expect(json.is_array(), "a list of lists");
    for (const Json& item : json) {
      const bool repeats = item.is_array() && item.size() == 2;
      std::int64_t step = 0;
      std::uint32_t times = 1;
      read(repeats ? item[0] : item, step);
      if (repeats) read(item[1], times);
      if (times > 0) column.runs.push_back({static_cast<std::uint64_t>(step), times});
      column.length += times;
    }
  }

  template <typename T>
  void read(const Json& json, Shared<T>& shared) {
    const std::size_t before = allowance_;
    read_list(json, shared.value);
    shared.size = before - allowance_;
  }

  template <typename T>
  const T& look_up(const Json& json, const std::vector<T>& pool) {
    std::size_t index = 0;
    read(json, index);
    expect(index < pool.size(), "the index of a shared table");
    return pool[index];
  }

  template <typename T>
  void copy_later(const Shared<T>& shared, T& place) {
    charge(shared.size);
    expansions_.emplace_back([&shared, &place] { place = shared.value; });
  }

  void read(const Json& json, Stack& stack) { copy_later(look_up(json, stacks_), stack); }
  void read(const Json& json, std::vector<Stack>& sites) {
    copy_later(look_up(json, site_tables_), sites);
  }

  void read(const Json& json, std::vector<int>& numbers) {
    const Column& column = look_up(json, columns_);
    charge(column.length, sizeof(int));
    expansions_.emplace_back([&column, &numbers] {
      numbers.resize(column.length);
      column.expand(numbers, [](int& number) -> int& { return number; });
    });
  }

  void read(const Json& json, std::vector<Call>& calls) {
    expect(json.is_object(), "an object");
    std::size_t length = 0;
    read_field(json, "length", length);
    charge(length, sizeof(Call));
    expansions_.emplace_back([length, &calls] { calls.resize(length); });
    stored::call_columns([&](const char* name, auto field) {
      const auto found = json.find(name);
      if (found == json.end()) return;
      const Column& column = look_up(*found, columns_);
      expect(column.length == length, "made of columns of one length");
      expansions_.emplace_back([&column, &calls, field] { column.expand(calls, field); });
    });
  }

  std::size_t& allowance_;
  const char* field_ = "";
  std::vector<Column> columns_;
  std::vector<Shared<Stack>> stacks_;
  std::vector<Shared<std::vector<Stack>>> site_tables_;
  std::vector<std::function<void()>> expansions_;
};

bool is_sound(const Communicator& communicator) {
  const auto is_rank = [](Rank rank) { return rank >= 0 && rank < max_world_size; };
  const auto& members = communicator.members;
  const auto& calls = communicator.collectives;
  return communicator.size >= 0 && communicator.size <= max_world_size &&
         communicator.group_rank >= -1 &&
         communicator.group_rank < (communicator.size > 0 ? communicator.size : max_world_size) &&
         (members.empty() || std::ssize(members) == communicator.size) &&
         std::all_of(members.begin(), members.end(), is_rank) &&
         std::is_sorted(calls.begin(), calls.end(),
                        [](const Call& a, const Call& b) { return a.seq < b.seq; });
}

// A site past the table means "unknown" throughout the model, and a peer is whatever the program
// passed. Every other index must be in range.
void validate(Process& process) {
  Trace& trace = process.trace;
  const auto require = [&](bool condition, const char* what) {
    if (!condition) throw Error{fmt::format("its process {} has {}", process.pid, what)};
  };
  const auto check_communicator = [&](int index) {
    require(index >= -1 && index < std::ssize(trace.communicators),
            "a reference to a communicator that is not there");
  };
  if (trace.sites.empty()) trace.sites.emplace_back();
  for (const Model& model : trace.models) check_communicator(model.communicator);
  for (const Thread& thread : process.threads) {
    if (thread.wait) check_communicator(thread.wait->communicator);
  }
  for (Communicator& communicator : trace.communicators) {
    require(is_sound(communicator), "a communicator whose size, members or calls do not agree");
    for (auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (Call& call : *calls) {
        if (call.site >= trace.sites.size()) call.site = 0;
        if (call.op.kind > OpKind::recv) call.op.kind = OpKind::unknown;
        if (call.state > CallState::failed) call.state = CallState::pending;
      }
    }
  }
}

}  // namespace

void check_version(std::uint64_t version) {
  if (version <= format_version) return;
  throw Error{fmt::format("it has format version {}, and this ddpdiag reads up to {}: upgrade it",
                          version, format_version)};
}

std::vector<Snapshot> snapshots_from_json(std::string_view text, std::size_t& allowance) {
  check_depth(text);
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) throw Error{"its JSON is cut short or damaged"};
  if (!root.contains("format") || root["format"] != "ddpdiag-snapshots" ||
      !root.contains("version") || !root["version"].is_number_unsigned()) {
    throw Error{"it does not hold ddpdiag's snapshots"};
  }
  check_version(root["version"].get<std::uint64_t>());
  std::size_t left = allowance;
  std::vector<Snapshot> snapshots = Reader{left}.document(root);
  for (Snapshot& snapshot : snapshots) {
    for (Process& process : snapshot.processes) validate(process);
  }
  allowance = left;
  return snapshots;
}

}  // namespace ddpdiag
