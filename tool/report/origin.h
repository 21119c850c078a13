// When, where and of which command a report was made, so that it is not taken for another run's.
#pragma once

#include <string>
#include <vector>

#include "tool/report/report.h"

namespace ddpdiag {

// What is unknown is empty, as all of it is for most dumps and logs.
struct Origin {
  std::string time;  // "2026-12-31T07:40:12Z".
  std::string host;
  std::vector<std::string> command;
};

Origin origin_of(const Report& report);

// Without its folders, and cut to fit a line or two. Not escaped.
std::string short_command(const std::vector<std::string>& command);

// "2026-12-31 07:40:12 UTC on node1: torchrun train.py". Not escaped.
std::string origin_line(const Report& report);

}  // namespace ddpdiag
