// When each rank made its calls, and when its program stood still for them. Rings measure that.
// A recorder gives only how long each call took.
#pragma once

#include <span>
#include <vector>

#include "analyzers/pace/meetings.h"

namespace ddpdiag {

struct CallWait {
  Seconds begin = 0;
  Seconds end = 0;
  std::uint32_t call = 0;
  std::uint32_t next_call = 0;  // The first that was made after the wait.
};

struct CallTimes {
  std::vector<Seconds> made_at;
  std::vector<CallWait>
      waits;  // In order. They overlap neither each other nor the making of a call.
};

class WaitReader {
 public:
  WaitReader(const Job& job, const Meetings& meetings, Basis basis);

  // `calls` are consecutive ones of the member's.
  [[nodiscard]] CallTimes read(const Member& member, std::span<const TimedCall> calls) const;
  // NCCL may buffer a send, which then needs no receiver.
  [[nodiscard]] bool needs_peers(const TimedCall& one) const;
  // The most of a meeting's time that can be put down to the transfer itself.
  [[nodiscard]] Seconds longest_transfer(MeetingId meeting, const TiedRanks& ranks) const;

 private:
  [[nodiscard]] bool is_on_gpu(const TimedCall& one) const { return is_on_gpu_[one.group]; }
  [[nodiscard]] Seconds measured_wait(const TimedCall& one) const;
  [[nodiscard]] std::vector<Seconds> wait_lengths(const Member& member,
                                                  std::span<const TimedCall> calls) const;

  const Meetings& meetings_;
  Basis basis_;
  std::vector<bool> is_on_gpu_;  // By group.
  // By meeting: how long after their calls the ranks that were seen to wait began to. Else -1.
  std::vector<float> overlaps_;
};

// Sampled stacks show the rank waiting for much more, or much less, of its time.
bool contradicts_samples(const Member& member, const CallTimes& times);
// The share of that time in which the shim saw it wait for no call in particular.
double share_of_other_waits(const Member& member, Basis basis, const CallTimes& times);

}  // namespace ddpdiag
