// The result of analysis: a verdict and findings for each job. Reports are views of this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/cause.h"
#include "analyzers/model/location.h"
#include "analyzers/model/pace.h"
#include "analyzers/model/proof.h"
#include "analyzers/model/recovery.h"
#include "analyzers/model/snapshot.h"

namespace ddpdiag {

enum class Verdict : std::uint8_t { unknown, healthy, stalled, deadlock, failed };

// What an owner must decide first: to change the program, to drop a host, or to try again.
enum class FaultOrigin : std::uint8_t {
  unknown,
  program,  // Code, data or settings, which another host would not cure.
  machine,  // There is evidence against hardware, the network or a host.
  outside,  // A scheduler or a user ended or stopped the job.
};

struct BadGpu {
  std::string host;
  std::string pci_address;  // "0000:3b:00", which the kernel's log and NVML both give.
};

// One side of a finding's table: "ranks 0-2  all_reduce  2,359,808 x float32  train.py:61".
struct Row {
  RankSet ranks;
  std::string action;
  std::string arguments;
  std::optional<Location> location;
  std::string shared;  // What its ranks have in common: "pp=1 tp=0", "stage 1", "host gpu07".
  std::string within;  // What made the call: "temporal.1 (SyncBatchNorm)".
};

// A collective's position in a communicator.
struct Position {
  std::string group;  // Communicator::name.
  std::uint64_t seq = 0;
};

// What a variable holds on some ranks.
struct RankValue {
  std::string name;  // "self.config.log_every", "len(boxes)".
  RankSet ranks;
  std::string value;
};

struct Finding {
  Cause cause = Cause::rank_absent;
  RankSet culprits;
  RankSet victims;
  std::string summary;
  std::string heading;  // Of the rows: "group 0 (ranks 0-3), collective #1043".
  std::vector<Row> rows;
  std::vector<std::string> evidence;  // Sentences that add to the rows.
  std::vector<Location> locations;    // At most 8 distinct lines, the most telling first.
  std::string fix;
  std::optional<Position> divergence;
  std::vector<std::string> hosts;  // Where to look: the culprits', or those that are at fault.
  std::optional<Location> fork;    // The line at which the ranks parted, if evidence picks one.
  std::vector<RankValue> values;
  FaultOrigin origin = FaultOrigin::unknown;
  std::vector<std::string> bad_hosts;  // Those that the evidence for a machine's fault is against.
  std::vector<BadGpu> bad_gpus;
};

// An edge of the wait-for graph, between sets of ranks that behave alike.
struct ReportedWait {
  RankSet waiters;
  RankSet awaited;   // Empty when every member has made the call.
  std::string what;  // "all_reduce #1043 in group 0".
};

struct RankProcess {
  Rank rank = 0;
  const Snapshot* snapshot = nullptr;
  const Process* process = nullptr;
};

struct JobDiagnosis {
  Verdict verdict = Verdict::unknown;
  std::vector<Finding> findings;  // The root cause first.
  int world_size = 0;
  bool lacks_members = false;      // One of its groups has members that were not seen.
  const Process* helps = nullptr;  // The rank of another job that started its first rank.
  std::vector<RankProcess> ranks;  // Those that were seen, in order. A log may show none.
  std::string backend;
  std::string torch_version;
  std::string test;              // The pytest test that started the job.
  std::optional<Seconds> idle;   // Of the part of the job that has gone longest without progress.
  std::optional<Proof> proof;    // Every deadlock has one, and nothing else does.
  bool likely_deadlock = false;  // It is stalled, and only what is unknown could end that.
  bool is_aside = false;         // Another run of the same log tells how the work ended.
  std::vector<Recovery> recoveries;
  std::vector<ReportedWait> waits;
  JobPace pace;
  std::vector<std::string> unknowns;  // Sentences: what was not seen, and what that leaves open.

  [[nodiscard]] const Finding& root_cause() const { return findings.at(0); }
  [[nodiscard]] bool hangs() const {
    return verdict == Verdict::deadlock || verdict == Verdict::stalled;
  }
  [[nodiscard]] bool is_ended_hang() const {
    return !ranks.empty() && ranks.front().snapshot->ended_hang != 0;
  }
};

// Points into the snapshots that it was made from, which must outlive it.
struct Diagnosis {
  JobDiagnosis job;  // The last job that went wrong, else the last one; `unknown` if there is none.
  std::vector<JobDiagnosis> other_jobs;  // In order of their start.
};

}  // namespace ddpdiag
