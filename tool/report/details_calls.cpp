#include "tool/report/details_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/libraries/model_words.h"
#include "analyzers/model/words.h"
#include "tool/report/columns.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

// "all_reduce 8 x float32, max", "send 8 x float32 to rank 1".
std::string call_words(const CallDetail& detail) {
  const Operation& op = detail.call.op;
  std::string text = operation_text(op, detail.group_size);
  if (op.reduction != Reduction::unknown && op.reduction != Reduction::sum)
    text += fmt::format(", {}", name_of(op.reduction));
  if (detail.peer < 0) return text;
  const char* role = op.kind == OpKind::send   ? " to rank"
                     : op.kind == OpKind::recv ? " from rank"
                                               : ", root";
  return fmt::format("{}{} {}", text, role, detail.peer);
}

std::string position_words(const CallDetail& detail) {
  return detail.call.seq == 0 ? detail.group
                              : fmt::format("#{} in {}", detail.call.seq, detail.group);
}

const char* state_word(const Call& call) {
  return call.state == CallState::failed    ? "failed"
         : call.state == CallState::pending ? "open"
                                            : "";
}

std::string place_words(const CallDetail& detail) {
  return detail.location ? short_place(*detail.location) : "";
}

std::string maker_words(const CallDetail& detail) {
  return std::string{library_call_of(detail.site)};
}

std::string gap_words(const CallDetail& detail) {
  return "... " + counted(detail.left_out, "call");
}

// One rank's half of the table: the lines of each call, and of each gap.
using CallCells = std::vector<std::vector<std::string>>;

// From the narrowest that says it all.
enum class CallLayout : std::uint8_t { one_group, one_line, two_lines };

CallCells half_of(const RankDetail& rank, CallLayout layout) {
  std::vector<TextRow> rows;
  for (const CallDetail& call : rank.calls) {
    const char* state = state_word(call.call);
    if (layout == CallLayout::one_group) {
      rows.push_back({fmt::format("#{}", call.call.seq), call_words(call), place_words(call),
                      maker_words(call), state});
    } else if (layout == CallLayout::one_line) {
      rows.push_back(
          {call_words(call), position_words(call), place_words(call), maker_words(call), state});
    } else {
      rows.push_back({call_words(call), maker_words(call), state});
    }
  }
  const std::vector<std::string> lines = in_columns(rows);
  CallCells cells;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    const CallDetail& call = rank.calls[at];
    if (call.left_out > 0) cells.push_back({gap_words(call), ""});
    cells.push_back({lines[at], fmt::format("  {}  {}", position_words(call), place_words(call))});
  }
  return cells;
}

std::vector<std::string> both_halves(const Details& details, CallLayout layout) {
  const RankDetail& left = details.ranks.front();
  const RankDetail& right = details.ranks.back();
  const auto title = [](const RankDetail& rank) {
    return fmt::format(
        "rank {}, {}", rank.rank.rank,
        rank.call_count == 0 ? "no call recorded" : counted(rank.call_count, "call") + " in all");
  };
  const CallCells lefts = half_of(left, layout);
  const CallCells rights = half_of(right, layout);
  // Rows are counted from the point up to which the two were in step.
  const auto cell = [&](const RankDetail& rank, const CallCells& cells, long row,
                        std::size_t line) {
    const long at = static_cast<long>(rank.in_step) + row;
    if (at >= 0 && at < std::ssize(cells)) return cells[at][line];
    return std::string{row == 0 && line == 0 && details.has_parted ? "(no call since)" : ""};
  };
  const auto first = -static_cast<long>(std::max(left.in_step, right.in_step));
  const auto end =
      static_cast<long>(std::max(lefts.size() - left.in_step, rights.size() - right.in_step));
  std::vector<TextRow> rows{{title(left), title(right)}};
  for (long row = first; row < end; ++row) {
    if (row == 0 && details.has_parted) rows.push_back({"--- they parted here ---"});
    for (std::size_t line = 0; line < (layout == CallLayout::two_lines ? 2U : 1U); ++line)
      rows.push_back({cell(left, lefts, row, line), cell(right, rights, row, line)});
  }
  return in_columns(rows, "    ", " | ");
}

}  // namespace

std::vector<std::string> call_lines(const RankDetail& rank) {
  if (rank.calls.empty()) return {"  No call was recorded."};
  std::vector<TextRow> rows;
  for (const CallDetail& call : rank.calls) {
    rows.push_back({call_words(call), position_words(call), place_words(call), maker_words(call),
                    call.age ? short_duration_text(*call.age) + " ago" : "",
                    state_word(call.call)});
  }
  std::vector<std::string> lines = in_columns(rows, "    ");
  const bool is_all = rank.calls.size() == rank.call_count;
  lines.insert(lines.begin(),
               fmt::format("  {}{}, oldest first",
                           is_all ? "Its " : fmt::format("The last {} of ", rank.calls.size()),
                           counted(rank.call_count, "call")));
  return lines;
}

std::vector<std::string> compared_call_lines(const Details& details, std::size_t width) {
  std::set<std::string> groups;
  for (const RankDetail& rank : details.ranks) {
    for (const CallDetail& call : rank.calls) groups.insert(call.group);
  }
  if (groups.empty()) return {"  No call of either was recorded."};
  std::vector<std::string> lines =
      both_halves(details, groups.size() == 1 ? CallLayout::one_group : CallLayout::one_line);
  if (std::ranges::any_of(lines, [&](const std::string& line) { return line.size() > width; }))
    lines = both_halves(details, CallLayout::two_lines);
  lines.insert(
      lines.begin(),
      fmt::format("  Calls{}, oldest first{}", groups.size() == 1 ? " in " + *groups.begin() : "",
                  details.has_parted ? "" : ". None shows that they parted."));
  return lines;
}

}  // namespace ddpdiag
