#include "tool/commands/top_navigation.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/detail/details.h"
#include "tool/report/details_text.h"

namespace ddpdiag {
namespace {

const std::vector<std::string> key_list{
    "",
    "  Up, Down, k, j      Choose a rank, or scroll an opened one",
    "  PageUp, PageDown    The same, by a screen",
    "  Home, End           The first or the last",
    "  Enter, Right        Open the rank: its calls, values, threads and workers",
    "  Space               Mark the rank, to open another side by side with it",
    "  Esc, Left           Go back",
    "  ?                   Show or hide these keys",
    "  q, Ctrl-C           Quit",
};

// How far a key moves, downwards.
int step_of(Key key, int rows) {
  constexpr int all_the_way = 1 << 24;
  const int page = std::max(1, rows - 5);
  switch (key) {
    case Key::up:
      return -1;
    case Key::down:
      return 1;
    case Key::page_up:
      return -page;
    case Key::page_down:
      return page;
    case Key::home:
      return -all_the_way;
    case Key::end:
      return all_the_way;
    default:
      return 0;
  }
}

}  // namespace

void TopNavigation::press(Key key, const JobDiagnosis& job, int rows) {
  if (key == Key::help || shows_keys_) {
    shows_keys_ = !shows_keys_;
  } else if (opened_.empty()) {
    press_in_list(key, job, step_of(key, rows));
  } else if (key == Key::back) {
    opened_ = {};
  } else {
    scroll_ = std::clamp(scroll_ + step_of(key, rows), 0, step_of(Key::end, rows));
  }
}

// The choice is a rank and not a row, since the rows change their order.
void TopNavigation::press_in_list(Key key, const JobDiagnosis& job, int step) {
  const std::vector<RankProcess> rows = slowest_first(job);
  if (rows.empty()) return;
  const auto row = std::clamp<long>(marks_.row_in(rows) + step, 0, std::ssize(rows) - 1);
  const Rank rank = rows[row].rank;
  marks_.chosen = rank;
  if (key == Key::back || (key == Key::mark && marks_.marked == rank)) {
    marks_.marked.reset();
  } else if (key == Key::mark) {
    marks_.marked = rank;
  } else if (key == Key::open) {
    opened_ = {rank, marks_.marked.value_or(rank)};
    scroll_ = 0;
  }
}

std::vector<std::string> TopNavigation::frame(const Report& report, const Screen& screen) {
  const JobDiagnosis& job = report.diagnosis.job;
  const Screen above{screen.columns, screen.rows - 1, screen.colour};
  std::vector<std::string> lines;
  std::string hint;
  if (shows_keys_) {
    int top = 0;
    lines = top_page(job, key_list, top, above);
    hint = "Any key: back";
  } else if (!opened_.empty()) {
    const Details details = details_of(report.snapshots, job, opened_);
    const auto width = static_cast<std::size_t>(screen.columns);
    lines = top_page(job, details_lines(details, {width}), scroll_, above);
    hint = "?: keys  Esc: back  Up, Down: scroll";
  } else {
    lines = top_frame(report.diagnosis, above, &marks_);
    hint = marks_.marked ? fmt::format("?: keys  Enter: compare with rank {}", *marks_.marked)
                         : "?: keys  Enter: open a rank  q: quit";
  }
  lines.resize(above.rows);
  lines.push_back(hint.substr(0, screen.columns - 1));
  return lines;
}

}  // namespace ddpdiag
