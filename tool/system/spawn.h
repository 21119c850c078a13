// The one place where ddpdiag starts a program.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tool/system/file.h"

namespace ddpdiag {

using Words = std::vector<std::string>;

// As in timeout(1).
inline constexpr int exit_own_error = 125;
inline constexpr int exit_cannot_execute = 126;
inline constexpr int exit_not_found = 127;

struct CannotStart : Error {
  CannotStart(const std::string& message, int exit_status) : Error{message}, status{exit_status} {}
  int status;
};

// `prepare` runs in the child, before the program. Returns the pid, or throws CannotStart.
int spawn(const Words& words, const std::function<void()>& prepare);

// 128 + N after signal N.
int shell_status(int wait_status);

}  // namespace ddpdiag
