// Whether the process handles SIGALRM, which can take a thread out of any wait. gVisor's /proc does
// not say.
#include <csignal>

#include "inject/hooks/libc.h"
#include "inject/record/lifecycle.h"

using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(sigaction)

}  // namespace

extern "C" DDPDIAG_EXPORT int sigaction(int signal, const struct sigaction* action,
                                        struct sigaction* old) noexcept {
  const int result = DDPDIAG_REAL(sigaction)(signal, action, old);
  if (signal == SIGALRM && action != nullptr && result == 0) note_alarm_handler();
  return result;
}
