// What a rank was started with, as far as it should be the same on every rank of a job.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analyzers/job/job.h"

namespace ddpdiag {

enum class SettingKind : std::uint8_t { argument, variable, version, source };

struct Settings {
  // By the name of an argument, a variable or a library, or by a file's path within its program.
  std::map<std::string, std::string> values;
  std::string program;    // The settings of different programs differ by design.
  bool is_whole = false;  // A name that is not listed was not set.
};

// Without what tells the rank who and where it is, such as its number, its GPU or a port.
Settings settings_of(const Member& member, SettingKind kind);

// Jobs often give each rank or host its own, as with a seed or a network interface.
bool is_often_personal(const std::string& name);

// The value with each mention of the rank's number, local number, node or host taken out: one
// result for each of those. `--out run3` on rank 3 and `--out run0` on rank 0 have one in common.
std::vector<std::string> without_identities(const Member& member, const std::string& value);

}  // namespace ddpdiag
