// The lines of NCCL_DEBUG=INFO: communicators, and with NCCL_DEBUG_SUBSYS=INIT,COLL each
// collective.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "tool/import/log/nccl_processes.h"

namespace ddpdiag {

// "node1:4242:4250 [0] init.cc:88 NCCL WARN ...": host, pid, thread, device and message.
struct NcclLine {
  std::string_view host;
  int pid = 0;
  bool is_warning = false;
  std::string_view message;  // A warning's begins with its place in NCCL's source.
};

std::optional<NcclLine> nccl_line(std::string_view text);

class NcclDebugReader {
 public:
  // Whether it is the line of a call.
  bool read(const NcclLine& line);
  // One for each GPU of each process, since each is a rank.
  std::vector<NcclProcess> finish() &&;

 private:
  struct End {
    Communicator communicator;
    int device = 0;
    std::uint64_t last_number = 0;  // NCCL's own, "opCount".
    std::string gpu;
  };
  struct Writer {
    std::string host;
    int pid = 0;
    std::vector<End> ends;
    std::map<std::string, std::size_t, std::less<>> by_address;  // Into `ends`.
    std::uint64_t calls = 0;

    End* find(std::string_view address);
  };

  Writer& writer_of_line(const NcclLine& line);
  void read_init(Writer& writer, std::string_view message);
  void read_call(Writer& writer, std::string_view message);

  std::vector<Writer> writers_;
  std::unordered_map<std::string, std::size_t> by_process_;  // By host and pid.
  std::string key_;                                          // Kept for its memory.
  std::string last_name_;                                    // Of a call, and its kind.
  OpKind last_kind_ = OpKind::unknown;
  std::size_t end_count_ = 0;
};

}  // namespace ddpdiag
