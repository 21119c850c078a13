#include "tool/collect/proc/sleep_point.h"

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {

std::optional<SleepPoint> parse_sleep_point(std::string_view text) {
  // "NUMBER ARGUMENT... SP PC", "-1 SP PC" or "running".
  const auto fields = tokens(text);
  if (fields.size() != 3 && fields.size() != 9) return std::nullopt;
  const auto word = [&](std::size_t index) {
    return leading_number<std::uint64_t>(fields[index], 16);
  };
  SleepPoint point{.system_call = leading_number<long>(fields[0]),
                   .stack_pointer = word(fields.size() - 2),
                   .program_counter = word(fields.size() - 1)};
  for (std::size_t index = 1; index + 2 < fields.size(); ++index) {
    point.arguments.at(index - 1) = word(index);
  }
  return point;
}

std::uint64_t times_slept(int pid, int tid) {
  const std::string status = read_task_file(pid, tid, "status");
  return leading_number<std::uint64_t>(value_after(status, "voluntary_ctxt_switches:"));
}

}  // namespace ddpdiag
