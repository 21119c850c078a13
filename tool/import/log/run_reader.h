// Hands each line of a run to the reader that knows it.
#pragma once

#include "tool/import/log/messages.h"
#include "tool/import/log/nccl_debug.h"
#include "tool/import/log/ras_json.h"
#include "tool/import/log/ras_text.h"
#include "tool/import/log/run.h"
#include "tool/import/log/stack_dumps.h"

namespace ddpdiag {

class RunReader {
 public:
  // After the launcher has reported a failure, a line may be of the next run.
  enum class Boundary : std::uint8_t { none, possible, certain };
  [[nodiscard]] Boundary boundary_at(const LogLine& line) const;
  // Throws Error.
  void read(const LogLine& line);
  void add_ras(std::optional<RasReport> report);
  // Nothing if no line said anything. Throws Error.
  std::optional<LoggedRun> finish() &&;

 private:
  void read_nccl(const NcclLine& line);
  void read_time(std::string_view text);

  StatementList statements_;
  NcclDebugReader nccl_;
  TorchrunReader torchrun_;
  WatchdogReader watchdog_;
  TracebackParser tracebacks_{writer_of};
  StackDumpReader stack_dumps_;
  MessageReader messages_;
  RasTextReader ras_text_;
  RasJsonReader ras_json_;
  std::optional<RasReport> ras_;
  std::optional<RasReport> earlier_ras_;
  std::optional<int> minute_;
  int summaries_ = 0;
};

}  // namespace ddpdiag
