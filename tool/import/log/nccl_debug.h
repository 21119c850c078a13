// The lines of NCCL_DEBUG=INFO: communicators, and with NCCL_DEBUG_SUBSYS=INIT,COLL each
// collective.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/import/log/nccl_processes.h"

namespace ddpdiag {

class NcclDebugReader {
 public:
  // Whether the line is one of NCCL's.
  bool read(std::string_view text);
  std::vector<ImportedJob> finish() &&;

 private:
  struct Writer {
    NcclProcess process;
    std::map<std::string, std::size_t, std::less<>> by_address;  // Into its communicators.
    std::uint64_t calls = 0;

    Communicator* find(std::string_view address);
    void read_init(std::string_view message);
    void read_call(std::string_view message);
  };

  Writer* writer_of_line(std::string_view head);

  std::vector<Writer> writers_;
  std::map<std::pair<std::string, int>, std::size_t> by_process_;
};

}  // namespace ddpdiag
