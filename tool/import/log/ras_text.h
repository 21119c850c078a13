// The text of ncclras. It names only the ranks that stand out, and gives a head count of the rest.
#pragma once

#include "tool/import/log/ras.h"

namespace ddpdiag {

class RasTextReader {
 public:
  // Returns the report before, when the line begins another.
  std::optional<RasReport> read(std::string_view text);
  [[nodiscard]] bool is_inside() const { return section_ != Section::none; }
  // Nothing if there was no report.
  std::optional<RasReport> finish() &&;

 private:
  enum class Section : std::uint8_t { none, summary, table, dead, unresponsive, communicator };

  // For each operation: how many ranks launched each count, less those that were named.
  using HeadCounts = std::map<OpKind, std::map<std::int64_t, std::int64_t>>;

  void read_summary_row(std::string_view text);
  void read_table_row(std::string_view text);
  bool read_heading(std::string_view text);
  void read_detail(std::string_view text);
  static bool fill_in_unnamed(RasCommunicator& communicator, HeadCounts& unnamed);

  RasReport report_;
  Section section_ = Section::none;
  bool started_ = false;
  int other_lines_ = 0;  // Since the last one of the report.
  bool flags_trouble_ = false;
  int gpus_ = 0;
  std::map<int, int> sizes_;  // By the group number of the report's table.
  std::map<std::string, HeadCounts> unnamed_;
  std::map<std::string, int> heads_;  // How many ranks each communicator's counts are of.
  std::string current_;
  // Of the ranks that are being listed.
  std::optional<OpKind> kind_;
  std::optional<std::int64_t> count_;
  RasRank listed_;
};

}  // namespace ddpdiag
