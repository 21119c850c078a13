// Hands each line of a run to the reader that knows it, and tells where the next run may begin.
#pragma once

#include "tool/import/log/course.h"
#include "tool/import/log/messages.h"
#include "tool/import/log/nccl_debug.h"
#include "tool/import/log/ras_json.h"
#include "tool/import/log/ras_text.h"
#include "tool/import/log/run.h"
#include "tool/import/log/stack_dumps.h"

namespace ddpdiag {

// What follows a possible one may also be another host's part of the same run.
enum class Boundary : std::uint8_t { none, possible, certain };

class RunReader {
 public:
  [[nodiscard]] Boundary boundary_at(const NcclLine& line) const;
  [[nodiscard]] Boundary boundary_at(const LogLine& line, const Signs& signs) const;
  [[nodiscard]] Boundary boundary_at(const Traceback& traceback) const;
  [[nodiscard]] bool awaits_progress() const;
  [[nodiscard]] bool is_inside_report() const;

  // Whether it is the line of a call.
  bool read(const NcclLine& line);
  // Whether it is a line of ncclras, torchrun's summary or a dump of stacks. Throws Error.
  bool read_report(const LogLine& line, TracebackParser& tracebacks);
  void add(Traceback traceback, const LogLine& line);
  // Takes what is no part of a report or a traceback. Returns whether it is part of an error.
  bool read_other(const LogLine& line, const Signs& signs);
  void add_ras(std::optional<RasReport> report);
  void see_gap();

  // Nothing if no line said anything. Throws Error.
  std::optional<LoggedRun> finish() &&;

 private:
  // With no launcher to tell, a fault of its own shows that the program was started again.
  [[nodiscard]] bool is_of_new_attempt(const Traceback& traceback) const;
  // Every launcher that was seen to start has reported a failure.
  [[nodiscard]] bool have_launchers_failed() const;

  StatementList statements_;
  RunCourse course_;
  NcclDebugReader nccl_;
  TorchrunReader torchrun_;
  WatchdogReader watchdog_;
  ExceptionReader exceptions_;
  StackDumpReader stack_dumps_;
  MessageReader messages_;
  RasTextReader ras_text_;
  RasJsonReader ras_json_;
  std::optional<RasReport> ras_;
  std::optional<RasReport> earlier_ras_;
  std::optional<int> start_minute_;
  std::optional<int> minute_;
  std::string script_;
  bool is_timeout_ = false;  // The line that is being read.
};

}  // namespace ddpdiag
