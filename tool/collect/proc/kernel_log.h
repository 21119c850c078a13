// The kernel's messages about the OOM killer and GPU faults (Xid, SXid), where it lets us read
// them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/trace.h"
#include "tool/system/file.h"

namespace ddpdiag {

struct KernelMessage {
  Seconds time = 0;
  std::string text;
};

// One record of /dev/kmsg; nothing if it is about something else.
std::optional<KernelMessage> parse_kernel_record(std::string_view record);

class KernelLog {
 public:
  KernelLog();

  // As dmesg prints them: "[123.456] text".
  std::vector<std::string> lines_since(Seconds moment);

 private:
  Descriptor log_;
  std::deque<KernelMessage> messages_;
};

}  // namespace ddpdiag
