// Variables that a process sets for itself, as dotenv does. They are noted as they are set, since
// reading `environ` when the process speaks would race with another thread's setenv.
#include <cstdlib>

#include "inject/hooks/libc.h"
#include "inject/record/recorder.h"
#include "inject/record/secrets.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(setenv)
DDPDIAG_FIND_REAL(putenv)

}  // namespace

extern "C" {

DDPDIAG_EXPORT int setenv(const char* name, const char* value, int overwrite) noexcept {
  const int result = DDPDIAG_REAL(setenv)(name, value, overwrite);
  Recorder* running = recorder();
  if (result == 0 && running != nullptr) note_secrets(*running->file, name, value);
  return result;
}

DDPDIAG_EXPORT int putenv(char* variable) noexcept {
  const int result = DDPDIAG_REAL(putenv)(variable);
  Recorder* running = recorder();
  if (result == 0 && running != nullptr) note_secrets(*running->file, variable);
  return result;
}

}  // extern "C"
