// Lines up each rank's calls in a group: collectives by position, transfers by channel.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// The arguments agree, as far as both are known.
bool agree(const Operation& one, const Operation& other);

// Both reduce gradients, of different DDP instances.
bool mix_models(const GroupEndpoint& one_end, const Call& one, const GroupEndpoint& other_end,
                const Call& other);

// The first collective on which two ranks disagree, among those that the traces still hold.
std::optional<std::uint64_t> first_mismatch(const Group& group);

// A disagreement that only the hashes remember.
struct LostMismatch {
  std::uint64_t first_seq = 0;
  std::uint64_t last_seq = 0;
  RankSet odd;  // The smaller side, or every rank in a tie.
};
std::optional<LostMismatch> lost_mismatch(const Group& group);

// The other half of a send or a receive.
struct Partner {
  Rank rank = -1;  // -1 for a receive from any rank, or an unknown member.
  const GroupEndpoint* end = nullptr;
  const Call* call = nullptr;    // If it is still in the trace.
  std::optional<bool> was_made;  // Unknown when the counts cannot tell.
  RankSet candidates;            // Where that is unknown: the ranks that may be awaited.
};
Partner partner_of(const Group& group, const GroupEndpoint& end, const Call& transfer);

// The receive cannot take what the send gives.
bool transfer_mismatch(const Group& group, const Call& one, const Call& other);

}  // namespace ddpdiag
