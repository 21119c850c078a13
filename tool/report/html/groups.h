// A job's groups, as the timelines draw them.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag::html {

struct End {
  Rank rank = 0;
  const Trace* trace = nullptr;
  const Communicator* communicator = nullptr;
};

struct Group {
  std::vector<End> ends;  // In order of rank.
  std::optional<std::uint64_t> divergence;
  std::optional<std::uint64_t> first_pending;
  std::uint64_t last = 0;
  bool has_culprit = false;
  bool waits = false;

  [[nodiscard]] auto interest() const {
    return std::tuple{divergence.has_value(), waits, has_culprit, last};
  }
};

inline bool is_unfinished(const Call& call) { return call.state != CallState::finished; }

// The groups that made any call, the most telling first.
std::vector<Group> groups_of(const JobDiagnosis& job);

// Null if the call was not made, or is no longer held.
const Call* collective_at(const End& end, std::uint64_t seq);

// What stands in its place then.
std::string missing_call_block(const End& end, std::uint64_t seq);

// "finished", "pending" or "failed", which are also classes of the style sheet.
const char* state_of(const Call& call);

// " to 3" or " from 3" for a send or a receive whose peer is known.
std::string peer_suffix(const End& end, const Call& call);

// Each group's calls, in a table that is closed at first.
std::string group_histories(const JobDiagnosis& job, const std::vector<Group>& groups);

}  // namespace ddpdiag::html
