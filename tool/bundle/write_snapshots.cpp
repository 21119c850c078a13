// The writing half of snapshot_json.h. It appends text directly: a tree of a large job would cost
// many times its size.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "tool/bundle/fields.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

// Equal JSON values, stored once and named by their index.
class Pool {
 public:
  std::size_t index_of(std::string value) {
    const auto [place, added] = indices_.try_emplace(std::move(value), indices_.size());
    if (added) (items_ += items_.empty() ? "" : ",") += place->first;
    return place->second;
  }
  [[nodiscard]] const std::string& items() const { return items_; }

 private:
  std::unordered_map<std::string, std::size_t> indices_;
  std::string items_;
};

template <typename T>
struct Table : Pool {
  std::unordered_map<const void*, std::size_t> written;  // By the identity of a list.
};

template <typename T>
std::uint64_t as_integer(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(value) ? 0 : std::llround(std::clamp(value, -9e9, 9e9) * 1e9);
  } else {
    return static_cast<std::int64_t>(value);
  }
}

void close_with(std::string& out, char bracket) {
  if (out.back() == ',') out.pop_back();
  out += bracket;
}

// Differences between neighbours; a difference that repeats is written as [difference, times].
std::string encode_column(const auto& items, auto field) {
  std::string out = "[";
  std::uint64_t previous = 0;
  for (std::size_t first = 0; first < items.size();) {
    const std::uint64_t step = as_integer(field(items[first])) - previous;
    std::size_t end = first;
    for (; end < items.size() && as_integer(field(items[end])) == previous + step; ++end) {
      previous += step;
    }
    const auto difference = static_cast<std::int64_t>(step);
    out += end - first == 1 ? std::to_string(difference)
                            : fmt::format("[{},{}]", difference, end - first);
    out += ',';
    first = end;
  }
  close_with(out, ']');
  return out;
}

template <typename T>
const T& blank() {
  static const T value{};
  return value;
}

// The field of `other` that `field` is of `object`.
template <typename Object, typename Field>
const Field& same_field(const Object& other, const Object& object, const Field& field) {
  const auto offset =
      reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&object);
  return *reinterpret_cast<const Field*>(reinterpret_cast<const char*>(&other) + offset);
}

template <typename T>
concept ObjectList = stored::Object<typename T::value_type> && requires(T list) {
  list.capacity();
};

template <typename T>
concept Map = requires {
  typename T::mapped_type;
};

// Which parts a value has. Of two with one shape, either can be written as changes to the other.
template <typename T>
void add_shape(std::string& shape, const T& value) {
  if constexpr (stored::Optional<T>) {
    shape += value ? '+' : '-';
    if (value) add_shape(shape, *value);
  } else if constexpr (stored::Object<T>) {
    stored::fields(value, [&](const char*, auto& field) { add_shape(shape, field); });
  } else if constexpr (ObjectList<T>) {
    for (const auto& item : value) add_shape(shape += ',', item);
    shape += ']';
  } else if constexpr (Map<T>) {
    for (const auto& entry : value) shape += json_string(entry.first);
    shape += '}';
  }
}

class Writer {
 public:
  std::string document(std::span<const Snapshot> snapshots) {
    // The ranks of a large job differ in little. A small one is spelled out, for people and
    // scripts.
    constexpr std::size_t many_processes = 256;
    std::size_t processes = 0;
    for (const Snapshot& snapshot : snapshots) processes += snapshot.processes.size();
    writes_changes_ = processes >= many_processes;
    std::string body;
    write_list(body, snapshots);
    std::string text = fmt::format(R"({},"version":{},"columns":[{}],)", snapshots_signature,
                                   document_version, columns_.items());
    tables_.for_each([&](const char* name, const Pool& table) {
      text += fmt::format(R"("{}":[{}],)", name, table.items());
    });
    return text + R"("snapshots":)" + body + '}';
  }

 private:
  void write_list(std::string& out, const auto& items) {
    out += '[';
    for (const auto& item : items) {
      write(out, item);
      out += ',';
    }
    close_with(out, ']');
  }

  template <typename T>
  void write_field(std::string& out, std::string_view name, const T& value) {
    if constexpr (stored::Optional<T>) {
      if (value) write_field(out, name, *value);
    } else {
      if constexpr (requires { value.empty(); }) {
        if (value.empty()) return;
      }
      ((out += '"') += name) += "\":";
      write(out, value);
      out += ',';
    }
  }

  template <typename T>
  void write(std::string& out, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      constexpr auto names = stored::names(T{});
      const auto index = static_cast<std::size_t>(value);
      out += fmt::format("\"{}\"", index < names.size() ? names[index] : "unknown");
    } else if constexpr (std::is_arithmetic_v<T>) {
      out += std::isfinite(static_cast<double>(value)) ? fmt::format("{}", value) : "null";
    } else if (writes_changes_) {
      write_changes(out, value, blank<T>());
    } else {
      out += '{';
      stored::fields(value, [&](const char* name, auto& field) { write_field(out, name, field); });
      close_with(out, '}');
    }
  }

  // Writes what a reader that holds `base` must be told, and returns whether that is anything.
  // `base` is blank, or has the same shape.
  template <typename T>
  bool write_changes(std::string& out, const T& value, const T& base) {
    bool differs = false;
    if constexpr (stored::Optional<T>) {
      if (value && base) return write_changes(out, *value, *base);
      if (value) write(out, *value);
      return value.has_value();
    } else if constexpr (stored::Object<T>) {
      const T* from = &base;
      out += '{';
      if constexpr (std::is_same_v<T, Process>) from = write_likeness(out, value);
      stored::fields(value, [&](const char* name, auto& field) {
        const std::size_t start = out.size();
        ((out += '"') += name) += "\":";
        const bool is_needed = write_changes(out, field, same_field(*from, value, field));
        is_needed ? out.push_back(',') : out.resize(start);
        differs |= is_needed;
      });
      close_with(out, '}');
    } else if constexpr (ObjectList<T>) {
      out += '[';
      for (std::size_t at = 0; at < value.size(); ++at) {
        differs |= write_changes(out, value[at],
                                 at < base.size() ? base[at] : blank<typename T::value_type>());
        out += ',';
      }
      close_with(out, ']');
      differs |= value.size() != base.size();
    } else if constexpr (Map<T>) {
      out += '{';
      for (const auto& entry : value) {
        const auto old = base.find(entry.first);
        if (old != base.end() && old->second == entry.second) continue;
        (out += json_string(entry.first)) += ':';
        write(out, entry.second);
        out += ',';
        differs = true;
      }
      close_with(out, '}');
    } else {
      differs = !is_same(value, base);
      if (differs) write(out, value);
    }
    return differs;
  }

  const Process* write_likeness(std::string& out, const Process& process) {
    std::string shape;
    add_shape(shape, process);
    const auto [first, is_new] =
        first_of_shape_.try_emplace(std::move(shape), &process, process_count_++);
    if (is_new) return &blank<Process>();
    write_field(out, "like", first->second.second);
    return first->second.first;
  }

  static bool is_same(const auto& one, const auto& other) { return one == other; }

  template <stored::ByColumn T>
  static bool is_same(const std::vector<T>& one, const std::vector<T>& other) {
    return one.empty() && other.empty();
  }

  template <typename T>
  bool is_same(const SharedList<T>& one, const SharedList<T>& other) {
    if (one.identity() == other.identity()) return true;
    std::array<std::string, 2> indices;
    write(indices[0], one);
    write(indices[1], other);
    return indices[0] == indices[1];
  }

  static void write(std::string& out, const std::string& text) { out += json_string(text); }

  template <typename T>
  void write(std::string& out, const std::vector<T>& items) {
    write_list(out, items);
  }

  template <typename Key, typename T>
  void write(std::string& out, const std::map<Key, T>& items) {
    out += '{';
    for (const auto& [key, value] : items) {
      (out += json_string(fmt::format("{}", key))) += ':';
      write(out, value);
      out += ',';
    }
    close_with(out, '}');
  }

  template <typename T>
  void write(std::string& out, const SharedList<T>& list) {
    Table<T>& table = tables_.of<T>();
    const auto [entry, is_new] = table.written.try_emplace(list.identity());
    if (is_new) {
      std::string text;
      write(text, list.items());
      entry->second = table.index_of(std::move(text));
    }
    write(out, entry->second);
  }

  void write(std::string& out, const SharedList<Rank>& members) {
    const auto [entry, is_new] = columns_.written.try_emplace(members.identity());
    if (is_new) entry->second = column_of(members, std::identity{});
    write(out, entry->second);
  }

  void write(std::string& out, const std::vector<int>& numbers) {
    write(out, column_of(numbers, std::identity{}));
  }

  template <stored::ByColumn T>
  void write(std::string& out, const std::vector<T>& items) {
    out += '{';
    write_field(out, "length", items.size());
    const T blank;
    stored::columns(blank, [&](const char* name, auto field) {
      const auto is_set = [&](const T& item) { return field(item) != field(blank); };
      if (std::any_of(items.begin(), items.end(), is_set))
        write_field(out, name, column_of(items, field));
    });
    close_with(out, '}');
  }

  std::size_t column_of(const auto& items, auto field) {
    return columns_.index_of(encode_column(items, field));
  }

  bool writes_changes_ = false;
  std::size_t process_count_ = 0;
  std::unordered_map<std::string, std::pair<const Process*, std::size_t>> first_of_shape_;
  Table<Rank> columns_;
  stored::Tables<Table> tables_;
};

}  // namespace

std::string snapshots_to_json(std::span<const Snapshot> snapshots) {
  return Writer{}.document(snapshots);
}

}  // namespace ddpdiag
