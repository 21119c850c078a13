// Evidence that a forked child came to grief on what it inherited.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct ForkTrouble {
  enum class Kind : std::uint8_t { uses_group, uses_cuda, inherited_lock };

  Kind kind = Kind::uses_group;
  const Process* child = nullptr;  // Null if only an exception shows it.
  Stack site;
  std::string function;
};

// The rank waits for such a child.
std::optional<ForkTrouble> fork_that_hangs(const Member& member);

// The rank failed after a child's misuse, or is itself such a child.
std::optional<ForkTrouble> fork_that_failed(const Member& member,
                                            const std::optional<PythonException>& exception);

}  // namespace ddpdiag
