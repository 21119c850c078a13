// A closer look at a few ranks: their latest calls, threads, workers and values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

struct CallDetail {
  Call call;
  std::string group;  // As findings name it.
  int group_size = 0;
  Rank peer = -1;  // The root, or the other end of a send or receive.
  Stack site;
  std::optional<Location> location;
  std::optional<Seconds> age;  // At the snapshot.
  std::size_t left_out = 0;    // How many calls that are still held came directly before it.
};

struct ThreadDetail {
  const Thread* thread = nullptr;
  std::string doing;   // After "is": "waiting in all_reduce #7 in group 0", "computing".
  Stack stack;         // In a forked worker, without the frames that it inherited.
  bool tells = false;  // It leads its rank, waits in a call or runs the user's code.
};

struct ValueDetail {
  std::string name;
  std::string value;
  std::string scope;  // A test's line, "train.py:39", or for a frame's own numbers "forward()".
  std::optional<Location> location;
};

struct ProcessDetail {
  const Process* process = nullptr;
  std::string role;   // "DataLoader worker", "gzip". Empty for the rank itself.
  std::string state;  // "exited with status 1", "is stopped". Empty if it lives and may run.
  std::vector<ThreadDetail> threads;
  std::vector<ValueDetail> values;
};

struct RankDetail {
  RankProcess rank;
  std::uint64_t call_count = 0;   // All that it has made.
  std::vector<CallDetail> calls;  // Oldest first.
  // Where there are two ranks: how many of `calls` came before they parted, or up to the last call
  // that they made together.
  std::size_t in_step = 0;
  ProcessDetail own;
  std::vector<ProcessDetail> workers;
};

struct Details {
  std::vector<RankDetail> ranks;
  RankSet unseen;           // Asked for in vain.
  bool has_parted = false;  // There are two ranks, and their calls do not meet.
};

// `job` is of those snapshots. With `is_long`, ten times as many calls are listed.
Details details_of(std::span<const Snapshot> snapshots, const JobDiagnosis& job,
                   const RankSet& ranks, bool is_long = false);

}  // namespace ddpdiag
