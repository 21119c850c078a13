// What a sampled stack says of its rank.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Tells the samples in which a rank waited for its peers from those in which it worked.
class WaitTest {
 public:
  // The member must have a profile.
  explicit WaitTest(const Member& member);
  bool operator()(const StackSample& sample) const;
  // Whether its waits keep a core busy, as those for a GPU do.
  [[nodiscard]] bool spins() const { return uses_nccl_; }

 private:
  enum class Waits : std::uint8_t { never, if_asleep, if_in_call, always };
  [[nodiscard]] bool has_unfinished_call(Seconds time) const;

  const Trace& trace_;
  bool uses_nccl_;
  std::vector<Waits> by_stack_;
};

// The stack is in a loop that only asks whether something has happened, or sleeps between asking:
//
//   while not work.is_completed():
//       time.sleep(0.001)
bool is_polling(const Member& member, const Stack& stack);

// Null if it has too few samples to go by.
const Profile* profile_of(const Member& member);

}  // namespace ddpdiag
