// Which hosts and GPUs are blamed in more runs than chance explains.
//
// Each run that blames some of its hosts is a trial for all of them. Were hosts alike, one's chance
// in it would be the share of its hosts that were blamed. The p-value is the chance of being blamed
// at least as often in those trials (a Poisson binomial tail), times the number of hosts that were
// tested (Bonferroni). So a host that is merely in many runs, or in small ones, is not named. GPUs
// are tested in the same way, in the runs that blame a GPU.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tool/report/past_run.h"

namespace ddpdiag {

// Among hosts that are all alike, one is named in at most this share of lists.
inline constexpr double recurrence_level = 0.05;

struct Recurrence {
  std::string host;
  std::string pci_address;  // Empty for the host itself.
  int blamed = 0;
  int trials = 0;
  double expected = 0;
  double p_value = 1;
  // Set if no run showed the machine at fault, and each blamed these ranks: the rank's own work
  // would explain that as well.
  RankSet constant_ranks;
};

// The least likely first.
std::vector<Recurrence> find_recurrences(std::span<const PastRun> runs);

}  // namespace ddpdiag
