// Gathers what saved files say about machines: dmesg, the journal and `nvidia-smi -q`. It is shown
// every text file, since a job's log may quote those, and dates them.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

class MachineFiles {
 public:
  // A long file comes in pieces of whole lines. Returns whether the file is about a machine.
  bool add(const std::string& name, std::string_view piece);

  // Adds a snapshot for each such file and host. Those that are there give the job's hosts.
  void add_snapshots(std::vector<Snapshot>& snapshots) const;

  struct Entry {
    Reading reading;
    std::string host;
    std::optional<Seconds> date;
    std::optional<Seconds> uptime;
    bool is_state = false;  // From nvidia-smi, which shows no event.
  };

  struct File {
    bool is_kernel_log = false;
    bool is_about_machine = false;
    std::deque<Entry> entries;
    std::optional<Seconds> last_uptime;
  };

  // The dates of a job's logs.
  struct Span {
    Seconds first = 0;
    Seconds last = 0;
    bool is_closed = false;  // Their ends are dated, and not only their starts.
  };

 private:
  void add_dates(std::string_view lines, bool is_end);

  std::map<std::string, File> files_;
  std::optional<Span> span_;
};

}  // namespace ddpdiag
