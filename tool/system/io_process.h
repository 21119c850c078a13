// Work on files that must never hold ddpdiag up, though a dead file server blocks it for ever.
//
// It is done by a child process. A thread would not do: one in an uninterruptible sleep keeps its
// whole process from ending.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "analyzers/model/trace.h"
#include "tool/system/file.h"

namespace ddpdiag {

// One piece of work at a time, so use one of these for each place that may block. For the main
// thread.
class IoProcess {
 public:
  // It sees a copy of ddpdiag's memory, so all that it can give back is its result.
  using Work = std::function<std::string()>;
  // A reader of stderr waits for everyone who holds it open.
  enum class Stderr : std::uint8_t { closed, kept };

  explicit IoProcess(Stderr use = Stderr::closed) : stderr_{use} {}
  IoProcess(IoProcess&&) = default;
  // Ends work that is still under way.
  ~IoProcess();

  // Nothing if it is not done after `patience`, or after 2 s with SIGINT or SIGTERM pending. It
  // then goes on, and until it is done further calls give nothing at once. What `work` throws is
  // thrown as an Error.
  std::optional<std::string> call(Seconds patience, const Work& work);

  // Does not wait, and drops the result. False, with nothing done, while the last one is under way.
  bool start(const Work& work);

 private:
  bool launch(const Work& work);
  bool finish();

  Stderr stderr_;
  int pid_ = 0;
  Descriptor pipe_;  // Open while work is under way.
  std::string answer_;
  Seconds patience_left_ = 0;
};

// For whoever lists or reaps ddpdiag's children.
bool is_io_process(int pid);
void note_io_process(int pid);
void forget_io_process(int pid);

}  // namespace ddpdiag
