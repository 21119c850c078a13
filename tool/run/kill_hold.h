// A kill that is due waits, for a limited time, for a recovery that the job has set up and for the
// files that it is writing.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

class KillHold {
 public:
  explicit KillHold(Seconds grace) : grace_{grace} {}

  // To be asked only while the kill is due. The time counts from the first such call that holds it.
  bool holds(const JobDiagnosis& job, std::span<const std::string> writes, Seconds now);
  // The hang is over.
  void reset() { *this = KillHold{grace_}; }

  [[nodiscard]] bool is_holding() const { return state_ == State::holding; }
  [[nodiscard]] bool is_out_of_time() const { return state_ == State::out_of_time; }
  // A sentence for the report. Empty if nothing has held the kill.
  [[nodiscard]] std::string note() const;

 private:
  enum class State : std::uint8_t { unused, holding, over, out_of_time };

  Seconds grace_;
  State state_ = State::unused;
  Seconds began_at_ = 0;
  Seconds waited_ = 0;
  std::string awaited_;
};

}  // namespace ddpdiag
