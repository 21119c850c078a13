// One line of what `doctor` prints.
#pragma once

#include <cstdint>
#include <string>

namespace ddpdiag {

struct Check {
  enum class Outcome : std::uint8_t { ok, note, failed };

  Outcome outcome = Outcome::ok;
  std::string subject;
  std::string text;
};

}  // namespace ddpdiag
