#include "tool/import/text/wrapping.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>

#include "analyzers/libraries/messages.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t min_width = 40;
constexpr std::size_t max_width = 500;

std::size_t width_of(std::string_view row) {
  return std::ranges::count_if(row, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string shape_of(std::string_view text) {
  std::string shape{text};
  std::ranges::replace_if(
      shape, [](unsigned char c) { return std::isdigit(c) != 0; }, '0');
  return shape;
}

bool begins_anew(std::string_view line, std::string_view next) {
  constexpr std::string_view starts[] = {"[rank0",
                                         "[default0",
                                         "[E0",
                                         "[W0",
                                         "[I0",
                                         "[E ",
                                         "[W ",
                                         "E0000 ",
                                         "W0000 ",
                                         "I0000 ",
                                         "[0000-00-",
                                         "Traceback (",
                                         "File \"",
                                         "frame #",
                                         "Exception raised",
                                         "terminate called",
                                         "what():",
                                         "Thread 0",
                                         "Process 0",
                                         "=====",
                                         "-----",
                                         "*****"};
  constexpr std::size_t compared = 6;
  const std::string start = shape_of(trimmed(next).substr(0, 20));
  if (std::ranges::any_of(starts, [&](auto one) { return start.starts_with(one); })) return true;
  if (const std::string_view word = up_to_any(next, " ");
      word.ends_with("Error:") && word.size() > 10)
    return true;
  // NCCL's "host:pid:thread [device]".
  const std::string head = shape_of(next.substr(0, next.find(']')));
  if (holds(head, "0:0") && head.ends_with("0 [0") && head.find(' ') == head.rfind(' '))
    return true;
  const std::string lead = shape_of(line.substr(0, compared));
  return trimmed(lead).size() > 1 && !lead.starts_with("===") &&
         lead == shape_of(next.substr(0, compared));
}

bool leaves_bracket_open(std::string_view row) {
  const auto count = [&](char one) { return std::ranges::count(row, one); };
  return count('(') > count(')') || count('[') > count(']');
}

// How much of a known kind of line the text holds. A kind counts if its first part is there.
int wholeness(std::string_view text) {
  constexpr std::array<std::string_view, 12> kinds[] = {
      {"Watchdog caught", "caught collective operation timeout: WorkNCCL(SeqNum=", ", OpType=",
       "Timeout(ms)=", " milliseconds before timing out"},
      {"ProcessGroupNCCL.cpp:", " Watchdog caught ", " Rank ", "ast enqueued ", "ast completed ",
       " work: "},
      {"WorkNCCL.cpp:", "[TC][rank=", "] Operation timed out after "},
      {"NCCL INFO ", " comm ", " rank ", " nranks ", " cudaDev ", " busId ", " commId 0x",
       "- Init START", "- Init COMPLETE", " datatype ", " root ", " stream 0x"},
      {"NCCL WARN ", " from peer ", " with ", "vendor", " failed "},
      {"elastic", "Sending process ", " closing signal SIG",
       "failed (exitcode: ", ") local_rank: ", " (pid: ", " of binary"},
      {"File \"", "\", line ", " in "},
      {"Detected mismatch", " is running collective: ", "OpType=", "TensorShape=[", "but Rank "},
      {"Rank ", " -- GPU ", " managed by process ", " on node "},
      {"Group  ", " Status ", " Errors"}};
  const KnownMessage* message = find_message(text);
  int parts = message == nullptr || message->kind == MessageKind::harmless ? 0
              : is_error(message->kind) ? 3 + static_cast<int>(strength_of(message->kind))
                                        : 2;
  for (const auto& kind : kinds) {
    if (!holds(text, kind[0])) continue;
    for (const std::string_view part : std::span{kind}.subspan(1))
      parts += !part.empty() && holds(text, part) ? 1 : 0;
  }
  return parts;
}

// What joining the rows in one way does.
struct Trial {
  Wrapping wrapping;
  int gain = 0;  // In wholeness.
  int joins = 0;
  int full_rows = 0;
  int joined_full_rows = 0;
  bool closes_bracket = false;

  Trial(Wrapping way, std::span<const std::string> rows) : wrapping{way} {
    for (std::size_t next = 0; next < rows.size();) {
      const std::size_t first = next++;
      std::string line = rows[first];
      for (; next < rows.size(); ++next) {
        const std::string& row = rows[next - 1];
        const bool is_full = width_of(row) == wrapping.width;
        full_rows += is_full ? 1 : 0;
        if (!wrapping.continues(line, row, rows[next])) break;
        line.append(wrapping.gap_after(row)).append(rows[next]);
        ++joins;
        joined_full_rows += is_full ? 1 : 0;
      }
      if (next == first + 1) continue;
      gain += wholeness(line);
      for (const std::string& row : rows.subspan(first, next - first)) gain -= wholeness(row);
      closes_bracket |= leaves_bracket_open(rows[first]) && !leaves_bracket_open(line);
    }
  }

  // Equally long lines are common, since every rank prints the same. But those are complete.
  [[nodiscard]] bool is_plausible() const {
    if (wrapping.at_spaces) return gain > 0 && 8 * gain >= joins;
    constexpr std::size_t usual_widths[] = {80, 100, 120, 132};
    const bool is_usual = std::ranges::count(usual_widths, wrapping.width) > 0;
    return 2 * joined_full_rows > full_rows && (gain > 0 || closes_bracket || is_usual);
  }
};

}  // namespace

bool Wrapping::continues(std::string_view line, std::string_view row, std::string_view next) const {
  const std::size_t own = width_of(row);
  // A space in the last column may have been trimmed.
  const std::size_t needed = at_spaces ? up_to_any(next, " ").size() + 1 : 1;
  const bool is_trimmed = own < width && !at_spaces;
  if (is_trimmed && (next.starts_with(' ') || row.ends_with(' '))) return false;
  return own <= width && own + needed >= width && !(at_spaces && next.starts_with(' ')) &&
         !begins_anew(line, next);
}

std::string_view Wrapping::gap_after(std::string_view row) const {
  const bool is_split_word = width_of(row) == width && (!at_spaces || !holds(trimmed(row), " "));
  return is_split_word || row.ends_with(' ') ? "" : " ";
}

Wrapping wrapping_of(std::span<const std::string> rows) {
  std::map<std::size_t, std::size_t, std::greater<>> counts;
  for (const std::string& row : rows) ++counts[width_of(row)];
  std::optional<Trial> best;
  const auto attempt = [&](Wrapping wrapping) {
    const Trial trial{wrapping, rows};
    if (trial.is_plausible() && (!best || trial.gain > best->gain)) best = trial;
  };
  // A few rows may have been added afterwards, such as the command.
  std::size_t longer = 0;
  for (const auto& [width, count] : counts) {
    if (width < min_width || 10 * longer > rows.size()) break;
    if (width <= max_width && count > 2 * longer) attempt({width, false});
    if (width <= max_width && longer == 0) attempt({width, true});
    longer += count;
  }
  return best ? best->wrapping : Wrapping{};
}

}  // namespace ddpdiag
