#include "tool/collect/file_writes.h"

#include <doctest/doctest.h>

using namespace ddpdiag;

namespace {

// One look a second at a file that grows by `rate`, and what a kill would then cut short.
std::optional<FileWrite> risk_after(int looks, const std::string& path, std::uint64_t rate) {
  FileWrites writes;
  for (int look = 1; look <= looks; ++look) {
    const std::uint64_t size = rate * look;
    const Seconds modified = rate > 0 ? look : 0;
    const WrittenFile file{path, use_by_name(path), size, size, modified, look - modified};
    writes.add_look({size, size}, {{{1, 1}, file}}, look);
  }
  return writes.at_risk();
}

}  // namespace

TEST_CASE("a log holds no kill up, however fast it grows") {
  CHECK_FALSE(risk_after(3, "/run/train.log", 1 << 26));
  CHECK_FALSE(risk_after(3, "/run/log_rank0", 1 << 26));
  CHECK(risk_after(3, "/log/dialog_logits.pt", 1 << 26));
}

TEST_CASE("any other file holds a kill up while it grows fast, and not once it trickles") {
  CHECK(risk_after(30, "/run/predictions.jsonl", 1 << 20));
  CHECK_FALSE(risk_after(1, "/run/predictions.jsonl", 100));
  CHECK(risk_after(1, "/run/state", 100));
  CHECK_FALSE(risk_after(3, "/run/state", 100));
  CHECK_FALSE(risk_after(3, "/run/history.pkl", 100));
  CHECK(risk_after(30, "/run/last.pt", 1 << 12));
}

TEST_CASE("a checkpoint that is open and empty is waited for, but not for ever") {
  CHECK(risk_after(10, "/run/last.pt", 0));
  CHECK_FALSE(risk_after(20, "/run/last.pt", 0));
}

TEST_CASE("files that come and go between looks show in the totals, and a pipe does not") {
  FileWrites writes;
  writes.add_look({}, {}, 1);
  writes.add_look({.written = 1 << 30}, {}, 2);
  CHECK_FALSE(writes.at_risk());

  const WriteTotals totals{.written = 2U << 30, .dirtied = 1 << 24};
  writes.add_look(totals, {}, 3);
  CHECK(writes.is_saving());
  writes.add_look(totals, {}, 6);
  CHECK(writes.at_risk());
  writes.add_look(totals, {}, 9);
  CHECK_FALSE(writes.at_risk());
}
