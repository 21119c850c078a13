// The kernel's messages about GPUs, ports, disks and file servers.
#pragma once

#include <optional>
#include <string_view>

#include "analyzers/model/machine.h"

namespace ddpdiag {

// An Xid, a fatal SXid or a GPU that fell off the bus. Anything may precede the message.
std::optional<Reading> read_gpu_message(std::string_view line);

struct HostMessage {
  Reading reading;
  bool is_over = false;  // It says that the port or the server is back.
};

// A port that went down, a file server that does not answer or a disk's error.
std::optional<HostMessage> read_host_message(std::string_view line);

}  // namespace ddpdiag
