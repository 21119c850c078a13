// One screen of `ddpdiag top`.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

struct PresentActivity {
  std::string doing;  // "waits in all_reduce", "runs", "loads data".
  std::optional<Location> location;
};

PresentActivity present_activity(const RankProcess& rank);

struct Screen {
  int columns = 120;
  int rows = 40;
  bool colour = false;
};

// The order of the rows.
std::vector<RankProcess> slowest_first(const JobDiagnosis& job);

struct ListMarks {
  std::optional<Rank> chosen;
  std::optional<Rank> marked;

  // That of the chosen rank, or else the first.
  [[nodiscard]] long row_in(std::span<const RankProcess> rows) const;
};

// At most `rows` lines, of which none is wider than `columns`. With `marks`, the chosen rank stands
// out and is kept in view.
std::vector<std::string> top_frame(const Diagnosis& diagnosis, const Screen& screen,
                                   const ListMarks* marks = nullptr);

// The same with `lines` below the verdict, from `first` on. That is moved back if the end is in
// view.
std::vector<std::string> top_page(const JobDiagnosis& job, std::span<const std::string> lines,
                                  int& first, const Screen& screen);

}  // namespace ddpdiag
