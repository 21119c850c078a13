// Notices, while the command runs, that its ranks are not being recorded, and says why. At the end
// it would be too late: a hang would go unreported, and the processes that show why are gone.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

class BlindSpotFinder {
 public:
  BlindSpotFinder(std::string ring_folder, std::function<std::vector<int>()> processes)
      : ring_folder_{std::move(ring_folder)}, processes_{std::move(processes)} {}

  // To be called a few times a second. Returns a sentence, once at most. Once a call has been
  // recorded, only rings that failed are looked for.
  std::optional<std::string> tick(bool has_seen_call);

  // Once, when `stall` has passed and no process has communicated. One still may.
  std::optional<std::string> find_no_rank(Seconds stall);

  // Needs no living process, so it also serves after the command has ended.
  std::optional<std::string> find_failed_ring();

 private:
  std::optional<std::string> find_unrecorded_process();

  std::string ring_folder_;
  std::function<std::vector<int>()> processes_;
  std::optional<Seconds> started_at_;
  bool has_looked_for_ranks_ = false;
  Seconds next_search_at_ = 0;
  Seconds pause_ = 0.25;
  bool has_told_ = false;
};

}  // namespace ddpdiag
