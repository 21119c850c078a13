// Saved output of ncclras, as text or as JSON.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tool/import/dump/tree.h"
#include "tool/import/log/nccl_processes.h"

namespace ddpdiag {

struct RasRank {
  std::string host;
  int pid = 0;
  std::map<OpKind, std::int64_t> counts;
  bool creating = false;
  bool silent = false;
  bool dead = false;
  std::string error;
};

struct RasCommunicator {
  int size = 0;
  std::map<int, RasRank> ranks;  // By group rank.
};

// The text names only the ranks that stand out, and gives a head count of the rest.
class RasTextReader {
 public:
  void read(std::string_view text);
  // Of the last report in the text. Nothing if there was none.
  std::optional<ImportedJob> finish() &&;

 private:
  struct Listed {
    RasCommunicator communicator;
    // For each operation: how many ranks launched each count, less those that were named.
    std::map<OpKind, std::map<std::int64_t, std::int64_t>> unnamed;
  };

  void read_table_row(std::string_view text);
  void read_heading(std::string_view text);
  void read_detail(Listed& listed, std::string_view text);
  static bool fill_in_unnamed(Listed& listed);

  bool started_ = false;
  std::map<int, int> sizes_;  // By the group number of the report's table.
  std::map<std::string, Listed> communicators_;
  std::string current_;
  std::optional<OpKind> kind_;         // Whose counts are being listed.
  std::optional<std::int64_t> count_;  // Of the ranks that are being listed.
  std::string error_;                  // Of the ranks that are being listed.
  bool lists_missing_ = false;
  bool lists_dead_ = false;
  std::set<std::pair<std::string, int>> dead_;
};

// Nothing if the JSON is not from ncclras.
std::optional<ImportedJob> read_ras_json(const Tree& tree, Value root);

}  // namespace ddpdiag
