#include "tool/collect/python/telling_locals.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "analyzers/job/job.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

enum class Shape : std::uint8_t { number, text, url, ranks, group };

struct Wanted {
  std::string_view name;  // Empty for any.
  Shape shape = Shape::number;
};

constexpr Wanted any_number[] = {{""}};

constexpr Wanted sample_indices[] = {{"index"}, {"idx"}, {"i"}, {"key"}, {"item"}};

constexpr Wanted distributed_variables[] = {{"host", Shape::text},
                                            {"hostname", Shape::text},
                                            {"port"},
                                            {"rank"},
                                            {"world_size"},
                                            {"src"},
                                            {"dst"},
                                            {"group_src"},
                                            {"group_dst"},
                                            {"tag"},
                                            {"group_name", Shape::text},
                                            {"group_rank"},
                                            {"group_size"},
                                            {"global_ranks_in_group", Shape::ranks},
                                            {"ranks", Shape::ranks},
                                            {"init_method", Shape::url},
                                            {"url", Shape::url},
                                            {"start_daemon"},
                                            {"backend", Shape::text},
                                            {"group", Shape::group}};

constexpr std::int64_t max_number = 1'000'000'000;
constexpr std::size_t max_ranks = 1 << 17;
constexpr std::size_t max_text = 256;

std::optional<std::string> number_text(const PythonHeap& heap, Address value) {
  const std::optional<std::int64_t> number = heap.integer(value);
  if (!number || std::abs(*number) > max_number) return std::nullopt;
  if (heap.has_type(value, "bool")) return *number != 0 ? "True" : "False";
  return std::to_string(*number);
}

std::optional<std::string> ranks_text(const PythonHeap& heap, Address value) {
  const std::optional<cpython::Array> items = heap.items(value);
  if (!items || items->length > max_ranks) return std::nullopt;
  std::string text = "[";
  for (std::size_t index = 0; index < items->length; ++index) {
    const std::optional<std::string> rank = number_text(heap, heap.item(*items, index));
    if (!rank) return std::nullopt;
    text += (index == 0 ? "" : ", ") + *rank;
  }
  return text + ']';
}

// Cutting a URL short could cut off the "@" that shows what came before it to be a password.
std::optional<std::string> url_text(const PythonHeap& heap, Address value) {
  constexpr std::size_t max_url = 1024;
  const std::optional<std::string> url = heap.string(value, 2 * max_url);
  return url && url->size() <= max_url ? std::optional{redact_url(*url)} : std::nullopt;
}

class LocalsReader {
 public:
  LocalsReader(const PythonHeap& heap, const Frame& frame, const ProcessGroups& groups,
               std::span<const Wanted> wanted)
      : heap_{heap}, frame_{frame}, groups_{groups}, wanted_{wanted} {}

  template <class ReadValue>
  void consider(Address name, const ReadValue& value) {
    const std::optional<std::string> text = heap_.string(name, 32);
    for (const Wanted& variable : wanted_) {
      if (!text || (*text != variable.name && !variable.name.empty())) continue;
      const auto shown = attempt([&] { return show(value(), variable.shape); });
      if (!shown || !*shown) return;
      locals.emplace(variable.shape == Shape::group ? "group_name" : *text, **shown);
    }
  }

  std::map<std::string, std::string> locals;

 private:
  [[nodiscard]] std::optional<std::string> show(Address value, Shape shape) const {
    switch (shape) {
      case Shape::number:
        return number_text(heap_, value);
      case Shape::text:
        return heap_.string(value, max_text);
      case Shape::url:
        return url_text(heap_, value);
      case Shape::ranks:
        return ranks_text(heap_, value);
      case Shape::group:
        return group_name(value);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> group_name(Address value) const {
    const auto found = groups_.names.find(value);
    if (found != groups_.names.end()) return found->second;
    const bool means_default =
        heap_.has_type(value, "NoneType") && frame_.file.ends_with("/distributed_c10d.py");
    if (means_default && !groups_.groups.empty()) return groups_.groups.front().name;
    return std::nullopt;
  }

  const PythonHeap& heap_;
  const Frame& frame_;
  const ProcessGroups& groups_;
  std::span<const Wanted> wanted_;
};

std::map<std::string, std::string> read_wanted(const PythonHeap& heap, const cpython::CodeFrame& at,
                                               const Frame& frame, const ProcessGroups& groups,
                                               std::span<const Wanted> wanted) {
  if (heap.code_of(at.address) != at.code) return {};  // It has returned since.
  LocalsReader reader{heap, frame, groups, wanted};
  heap.for_each_local(at, [&](Address name, Address slot) {
    reader.consider(name, [&] { return heap.value_in(slot); });
  });
  if (is_user_frame(frame) && frame.function == "<module>") {
    const Address globals = heap.load(at.address + heap.layout().frame.globals);
    for (const DictItem& item : heap.dict_items(globals)) {
      reader.consider(item.key, [&] { return item.value; });
    }
  }
  return std::move(reader.locals);
}

bool is_kept_parameter(std::string_view parameter) {
  const std::size_t equals = parameter.find('=');
  const std::string_view name = parameter.substr(0, equals);
  return (name == "rank" || name == "world_size") && equals != std::string_view::npos &&
         parameter.find_first_not_of("-0123456789", equals + 1) == std::string_view::npos;
}

}  // namespace

std::map<std::string, std::string> read_telling_locals(const PythonHeap& heap,
                                                       const cpython::CodeFrame& at,
                                                       const Frame& frame,
                                                       const ProcessGroups& groups) {
  const bool users = is_user_frame(frame);
  // Which sample an installed dataset is at. PyTorch's own only pass another index on.
  if (!users && frame.function == "__getitem__" && !program_frames({frame}).empty())
    return read_wanted(heap, at, frame, groups, sample_indices);
  if (!users && frame.file.find("/torch/distributed/") == std::string::npos) return {};
  return read_wanted(heap, at, frame, groups,
                     users ? std::span<const Wanted>{any_number} : distributed_variables);
}

bool is_usual_counter(std::string_view name) {
  constexpr std::string_view names[] = {"epoch",     "step", "global_step", "batch_idx",
                                        "iteration", "i",    "it",          "idx",
                                        "index",     "rank", "local_rank",  "world_size"};
  return std::ranges::count(names, name) > 0;
}

std::optional<std::int64_t> read_number(const PythonHeap& heap, const cpython::CodeFrame& at,
                                        const Frame& frame, std::string_view name) {
  const Wanted wanted{name};
  const auto locals = read_wanted(heap, at, frame, {}, {&wanted, 1});
  return locals.empty() ? std::nullopt : small_number(locals.begin()->second);
}

std::string redact_url(std::string_view url) {
  constexpr std::size_t none = std::string_view::npos;
  const std::size_t scheme_end = url.find("://");
  if (scheme_end == none || url.find_first_of("@?#") < scheme_end) return "";
  std::string result{url.substr(0, scheme_end + 3)};
  url.remove_prefix(result.size());
  const std::size_t query = url.find_first_of("?#");
  if (const std::size_t at = url.rfind('@'); at != none && !url.starts_with('/')) {
    if (at > query) return result;  // Either part could hold the secret.
    result += url.substr(at + 1, query - at - 1);
  } else {
    result += url.substr(0, query);
  }
  char separator = '?';
  for (const std::string_view parameter : tokens(url.substr(std::min(query, url.size())), "?&#")) {
    if (!is_kept_parameter(parameter)) continue;
    result += fmt::format("{}{}", std::exchange(separator, '&'), parameter);
  }
  return result;
}

}  // namespace ddpdiag
