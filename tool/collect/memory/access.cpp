#include "tool/collect/memory/access.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr const char* container_remedy =
    "Start the container with --cap-add=SYS_PTRACE (Kubernetes: add SYS_PTRACE to "
    "securityContext.capabilities)";

std::string user_name(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(uid);
}

AccessFacts gather_facts(int pid) {
  AccessFacts facts;
  const std::string path = proc_path(pid, "status");
  const std::string theirs = read_or_empty(path);
  const auto uids = tokens(value_after(theirs, "Uid:"));  // Real, effective, saved, file system.
  if (uids.size() >= 3) {
    const auto effective = leading_number<uid_t>(uids[1]);
    facts.same_user = effective == getuid() && uids[0] == uids[1] && uids[2] == uids[1];
    facts.owner = user_name(effective);
    // The kernel gives the files of an undumpable process to root.
    struct stat file {};
    facts.dumpable = stat(path.c_str(), &file) != 0 || file.st_uid == effective;
  }
  const std::string ours = read_or_empty("/proc/self/status");
  const auto capabilities = leading_number<std::uint64_t>(value_after(ours, "CapEff:"), 16);
  facts.may_trace_all = ((capabilities >> CAP_SYS_PTRACE) & 1) != 0;
  facts.yama_scope = leading_number(read_or_empty("/proc/sys/kernel/yama/ptrace_scope"));
  facts.is_root = geteuid() == 0;
  facts.in_container = access("/.dockerenv", F_OK) == 0 ||
                       access("/run/.containerenv", F_OK) == 0 ||
                       std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
  return facts;
}

std::string reason_and_remedy(const AccessFacts& facts) {
  // Root without the capability is confined, and sudo would change nothing.
  const char* elevate = facts.is_root || facts.in_container ? container_remedy : "Use sudo";
  if (facts.yama_scope >= 3) {
    return "ptrace is turned off until the next boot (kernel.yama.ptrace_scope = 3). Start the job "
           "with ddpdiag run";
  }
  if (!facts.may_trace_all) {
    if (!facts.same_user) {
      return fmt::format("it belongs to user {}. {}, or run ddpdiag as that user", facts.owner,
                         elevate);
    }
    if (facts.yama_scope > 0) {
      return fmt::format(
          "ptrace is limited to {} here (kernel.yama.ptrace_scope = {}). {}, or start the job with "
          "ddpdiag run",
          facts.yama_scope == 1 ? "child processes" : "administrators", facts.yama_scope, elevate);
    }
    if (!facts.dumpable) {
      return fmt::format("it is not dumpable (it changed its user, or called prctl). {}", elevate);
    }
  }
  if (facts.may_trace_all) {
    return "a security policy (seccomp, AppArmor or SELinux) or a user namespace forbids it. Run "
           "ddpdiag where the job runs, or start the job with ddpdiag run";
  }
  return fmt::format(
      "ddpdiag lacks CAP_SYS_PTRACE, which a security policy or the process's own privileges call "
      "for. {}, or start the job with ddpdiag run",
      elevate);
}

}  // namespace

std::string explain_denial(int pid, int error) {
  return explain_denial(pid, error, gather_facts(pid));
}

std::string explain_denial(int pid, int error, const AccessFacts& facts) {
  const std::string reason = error == ESRCH || error == ENOENT   ? "it has exited"
                             : error == EPERM || error == EACCES ? reason_and_remedy(facts)
                                                                 : std::strerror(error);
  return fmt::format("cannot read process {}: {}.", pid, reason);
}

}  // namespace ddpdiag
