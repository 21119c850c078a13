#include "tool/doctor/access_checks.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "tool/collect/memory/access.h"
#include "tool/collect/memory/live_target.h"
#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {
namespace {

template <class Body>
int start_child(Body body) {
  const int pid = fork();
  if (pid < 0) throw errno_error("cannot start a process");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(body());
  }
  return pid;
}

int exit_code_of(int pid) {
  int status = 0;
  return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

// Returns an errno, or 0. The target is a fork of this process, so it has the same addresses.
int try_reading(int target) {
  static const char mark = 1;
  char copy = 0;
  ProcessMemory memory{target};
  return memory.read(reinterpret_cast<Address>(&mark), {&copy, 1}) ? 0 : memory.denial();
}

Check judge(const char* subject, const std::string& whose, int target, int reading, int copying) {
  if (reading == 0 && copying == 0) {
    return {Check::Outcome::ok, subject, "can read the stacks of " + whose};
  }
  const std::string denial = explain_denial(target, reading != 0 ? reading : copying);
  const std::string lost = reading != 0 ? "cannot read the stacks of " : "has no native stacks of ";
  return {reading != 0 ? Check::Outcome::failed : Check::Outcome::note, subject,
          lost + whose + denial.substr(denial.find(": "))};
}

}  // namespace

std::vector<Check> check_access() {
  const int target = start_child([] { return pause(); });
  // To a sibling, the target is what a job is to `attach`.
  const auto as_sibling = [&](int (*attempt)(int)) {
    return exit_code_of(start_child([&] { return attempt(target); }));
  };
  const int sibling_reading = as_sibling(try_reading);
  const int sibling_copying = as_sibling(refusal_of_copies);
  const int reading = try_reading(target);
  const int copying = refusal_of_copies(target);
  std::vector<Check> checks{
      judge("run", "the job that it starts", target, reading, copying),
      judge("attach", "your other processes", target, sibling_reading, sibling_copying)};
  kill(target, SIGKILL);
  exit_code_of(target);
  return checks;
}

}  // namespace ddpdiag
