// The settings in which some ranks differ from all the others, and not by design.
#pragma once

#include <optional>

#include "analyzers/evidence/settings.h"

namespace ddpdiag {

struct Difference {
  SettingKind kind = SettingKind::argument;
  std::string name;
  std::optional<std::string> own;  // Nothing where it is not set.
  std::optional<std::string> usual;
  RankSet peers;  // Those that were seen to have the usual value. None was seen with another.
};

// Of the ranks of `odd` that were seen, which all have the same value.
std::vector<Difference> find_differences(const Job& job, const RankSet& odd);

}  // namespace ddpdiag
