#include "tool/report/details_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analyzers/libraries/mesh.h"
#include "analyzers/libraries/model_words.h"
#include "analyzers/model/words.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "tool/report/columns.h"
#include "tool/report/details_calls.h"
#include "tool/report/phrases.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_shown_values = 24;
constexpr std::size_t max_shown_workers = 8;
constexpr std::size_t max_shown_threads = 8;

std::string clipped_source(const std::string& text) {
  constexpr std::size_t longest = 60;
  return text.size() <= longest ? text : text.substr(0, longest - 3) + "...";
}

std::string thread_title(const Process& process, const Thread& thread) {
  if (thread.tid == process.pid) return "The main thread";
  const std::string& name = thread.python_name.empty() ? thread.name : thread.python_name;
  return fmt::format("Thread {}{}", thread.tid, name.empty() ? "" : " (" + name + ")");
}

// Of a row that compares two ranks' values. The last cell is the scope.
enum ValueCell : std::uint8_t { mark_cell, name_cell, left_cell, right_cell };

// It says only that an object is there, or repeats for one rank what another row shows of both.
bool adds_nothing(const TextRow& row, const std::vector<TextRow>& all) {
  const auto has_both = [](const TextRow& one) {
    return one[left_cell] != "-" && one[right_cell] != "-";
  };
  const ValueCell known = row[left_cell] == "-" ? right_cell : left_cell;
  if (row[mark_cell].empty() && row[known] == not_none) return true;
  return !has_both(row) && std::ranges::any_of(all, [&](const TextRow& other) {
    return has_both(other) && other[name_cell] == row[name_cell] && other[known] == row[known];
  });
}

class DetailsPage {
 public:
  explicit DetailsPage(DetailsLayout layout) : layout_{layout} {}

  void compare(const Details& details) {
    const RankDetail& left = details.ranks.front();
    const RankDetail& right = details.ranks.back();
    heading(fmt::format("Ranks {} and {} side by side", left.rank.rank, right.rank.rank));
    add({""});
    add(compared_call_lines(details, layout_.width));
    compare_values(left, right);
  }

  void rank(const RankDetail& detail, bool is_compared) {
    heading(title_of(detail));
    if (!is_compared) {
      add({""});
      add(call_lines(detail));
      if (!detail.own.values.empty()) heading("  Values");
      values(detail.own, "    ");
    }
    if (!detail.own.threads.empty()) heading("  Threads, innermost frame first");
    threads(detail.own, detail.rank.snapshot->sources, "    ");
    traces_of_the_past(detail);
    if (!detail.workers.empty()) heading("  Workers");
    for (const ProcessDetail& one : first_of(detail.workers, max_shown_workers))
      worker(one, detail.rank.snapshot->sources);
    more(detail.workers.size(), max_shown_workers, "worker");
  }

  void heading(std::string text) { add({"", std::move(text)}); }

  std::vector<std::string> take() { return std::move(lines_); }

 private:
  void add(const std::vector<std::string>& lines) {
    lines_.insert(lines_.end(), lines.begin(), lines.end());
  }

  template <typename Item>
  [[nodiscard]] std::span<const Item> first_of(const std::vector<Item>& items,
                                               std::size_t most) const {
    return std::span{items}.first(layout_.verbose ? items.size() : std::min(items.size(), most));
  }

  void more(std::size_t count, std::size_t most, const std::string& noun) {
    if (!layout_.verbose && count > most)
      add({fmt::format("    ... and {} (--verbose)", counted(count - most, "more " + noun))});
  }

  static std::string title_of(const RankDetail& detail) {
    const auto& rank = detail.rank;
    std::string title = fmt::format("Rank {}", rank.rank);
    const auto append = [&](bool is_known, const std::string& part) {
      if (is_known) title += ", " + part;
    };
    const Coordinates coordinates = coordinates_of(rank.process->trace);
    append(!coordinates.empty(), coordinates_text(coordinates));
    append(rank.process->pid > 0, fmt::format("process {}", rank.process->pid));
    append(!rank.snapshot->host.empty(), "host " + rank.snapshot->host);
    append(!detail.own.state.empty(), detail.own.state);
    return title;
  }

  // A test's line says what its variables are for.
  static std::string scope_words(const ValueDetail& value) {
    const bool is_test = value.location && value.scope.starts_with(short_place(*value.location));
    return is_test ? value.scope + "  " + clipped_source(value.location->source)
                   : "in " + value.scope;
  }

  void values(const ProcessDetail& process, std::string_view indent) {
    std::vector<TextRow> rows;
    for (const ValueDetail& value : process.values) {
      if (layout_.verbose || value.value != not_none)
        rows.push_back({value.name + " = " + value.value, scope_words(value)});
    }
    value_table(std::move(rows), indent);
  }

  // The last cell is the scope. A variable that several tests read is told once.
  void value_table(std::vector<TextRow> rows, std::string_view indent) {
    std::set<TextRow> told;
    std::erase_if(rows, [&](const TextRow& row) {
      return !layout_.verbose && !told.emplace(row.begin(), row.end() - 1).second;
    });
    const std::size_t count = rows.size();
    rows.resize(first_of(rows, max_shown_values).size());
    add(in_columns(rows, indent));
    more(count, max_shown_values, "value");
  }

  void compare_values(const RankDetail& left, const RankDetail& right) {
    std::vector<TextRow> rows;
    std::map<std::pair<std::string, std::string>, std::size_t> row_of;
    for (const RankDetail* side : {&left, &right}) {
      for (const ValueDetail& value : side->own.values) {
        const auto [entry, is_new] = row_of.try_emplace({value.scope, value.name}, rows.size());
        if (is_new) rows.push_back({"", value.name, "-", "-", scope_words(value)});
        TextRow& row = rows[entry->second];
        row[side == &left ? left_cell : right_cell] = value.value;
        if (!is_new && row[left_cell] != row[right_cell]) row[mark_cell] = "*";
      }
    }
    const std::vector<TextRow> all = rows;
    if (!layout_.verbose)
      std::erase_if(rows, [&](const TextRow& row) { return adds_nothing(row, all); });
    if (rows.empty()) return;
    std::ranges::stable_sort(rows, {}, [](const TextRow& row) { return row[mark_cell].empty(); });
    heading(rows.front()[mark_cell].empty() ? "  Values" : "  Values, with * where they differ");
    rows.insert(rows.begin(), {"", "", fmt::format("rank {}", left.rank.rank),
                               fmt::format("rank {}", right.rank.rank), ""});
    value_table(std::move(rows), "    ");
  }

  // The user's frames, what the innermost of them called, and the innermost of Python.
  void frames(const Stack& stack, const Sources& sources, const std::string& indent) {
    const Stack own = user_frames(stack);
    const auto python = std::ranges::find(stack, false, &Frame::native);
    const Frame* innermost = python != stack.end() ? &*python : stack.data();
    const std::size_t first_own = std::ranges::find_first_of(stack, own) - stack.begin();
    std::vector<TextRow> rows;
    for (std::size_t depth = 0, folded = 0; depth < stack.size(); ++depth) {
      const Frame& frame = stack[depth];
      const bool is_own = std::ranges::count(own, frame) > 0;
      if (!layout_.verbose && &frame != innermost && !is_own &&
          (own.empty() || depth + 1 != first_own)) {
        folded += rows.empty() ? 0 : 1;
        continue;
      }
      if (folded > 0)
        rows.push_back({"  ... " + counted(std::exchange(folded, 0), "library frame")});
      const std::string place =
          frame.line > 0 ? short_place(frame) : frame.file.substr(frame.file.rfind('/') + 1);
      const std::string function = clipped_source(frame.function.empty() ? "??" : frame.function);
      if (is_own) {
        rows.push_back(
            {"> " + function, place, clipped_source(source_line(sources, frame.file, frame.line))});
      } else {
        rows.push_back({fmt::format("  {}  {}", function, place)});
      }
    }
    add(in_columns(rows, indent));
  }

  void thread(const ProcessDetail& process, const ThreadDetail& detail, const Sources& sources,
              const std::string& indent) {
    const Thread& seen = *detail.thread;
    std::string words =
        fmt::format("{}{} is {}", indent, thread_title(*process.process, seen), detail.doing);
    if (seen.cpu_share >= 0.005)
      words += fmt::format(", using {} of a core", percent_text(*seen.cpu_share));
    add({words + (seen.holds_gil ? ", and holds the GIL." : ".")});
    if (const std::string place = seen.model_place ? model_place_text(*seen.model_place) : "";
        !place.empty())
      add({fmt::format("{}It is in {}.", indent, place)});
    if (seen.exception)
      add({fmt::format("{}It is handling {}.", indent, describe(*seen.exception))});
    frames(detail.stack, sources, indent);
  }

  void threads(const ProcessDetail& process, const Sources& sources, const std::string& indent) {
    std::map<std::string, std::size_t> others;
    std::size_t shown = 0;
    for (const ThreadDetail& one : process.threads) {
      if (layout_.verbose || (one.tells && shown++ < max_shown_threads)) {
        thread(process, one, sources, indent);
      } else {
        ++others[one.thread->python_name.empty() ? one.thread->name : one.thread->python_name];
      }
    }
    std::vector<std::string> names;
    std::size_t count = 0;
    for (const auto& [name, threads] : others) {
      count += threads;
      if (!name.empty())
        names.push_back(threads == 1 ? name : fmt::format("{} x {}", threads, name));
    }
    if (count > 0) {
      add({fmt::format("{}{} (--verbose){}{}", indent, counted(count, "other thread"),
                       names.empty() ? "" : ": ", listed(names))});
    }
  }

  // For a rank that is gone, these are all that is left of its threads.
  void traces_of_the_past(const RankDetail& detail) {
    const Process& process = *detail.rank.process;
    const Sources& sources = detail.rank.snapshot->sources;
    if (process.last_sleep) {
      heading("  It was last seen asleep here, innermost frame first");
      frames(process.last_sleep->stack, sources, "    ");
    }
    if (process.printed.exceptions.empty()) return;
    const PythonException& last = process.printed.exceptions.back().exception;
    heading("  The last exception that it printed, innermost frame first");
    add({"    " + describe(last)});
    frames(last.raised_at, sources, "    ");
  }

  void worker(const ProcessDetail& detail, const Sources& sources) {
    const std::string title = fmt::format("    Process {} ({})", detail.process->pid, detail.role);
    if (!layout_.verbose && detail.state.empty() && !detail.threads.empty() &&
        std::ranges::none_of(detail.threads, &ThreadDetail::tells)) {
      return add({fmt::format("{} is {}.", title, detail.threads.front().doing)});
    }
    add({title + (detail.state.empty() ? "" : " " + detail.state)});
    threads(detail, sources, "      ");
    values(detail, "      ");
  }

  DetailsLayout layout_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> details_lines(const Details& details, DetailsLayout layout) {
  DetailsPage page{layout};
  const bool is_compared = details.ranks.size() == 2;
  if (is_compared) page.compare(details);
  for (const RankDetail& rank : details.ranks) page.rank(rank, is_compared);
  if (!details.unseen.empty())
    page.heading(fmt::format("Nothing was seen of {}.", details.unseen.text()));
  return page.take();
}

std::string details_text(const Report& report, bool verbose) {
  if (report.details == nullptr) return {};
  std::string text;
  for (const std::string& line : details_lines(*report.details, {.verbose = verbose}))
    text += printable(line) + '\n';
  return text;
}

}  // namespace ddpdiag
