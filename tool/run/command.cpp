#include "tool/run/command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inject/shared/environment.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/run/ring_upkeep.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds time_to_exit = 2;
constexpr Seconds time_to_die = 15;

// The other end of a pipe must see it close when the command closes it.
void release_streams() {
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (nothing < 0) return;
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  if (nothing > STDERR_FILENO) close(nothing);
}

}  // namespace

void reserve_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

UserCommand::UserCommand(const std::vector<std::string>& arguments,
                         const std::map<std::string, std::string>& variables,
                         const Signals& signals)
    : witness_{signals.witness()} {
  if (const auto folder = variables.find(ring_folder_variable); folder != variables.end())
    ring_folder_ = folder->second;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_ = spawn(arguments, [&] {
    signals.restore_in_child();
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  });
  release_streams();
}

void UserCommand::reap() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (!WIFEXITED(status) && !WIFSIGNALED(status)) continue;
    if (!ring_folder_.empty()) note_reaped(ring_folder_, child, status);
    if (child == pid_ && !exit_status_) exit_status_ = shell_status(status);
  }
}

std::vector<int> UserCommand::processes() const {
  std::vector<int> pids = descendants_of(getpid());
  std::erase(pids, witness_);
  return pids;
}

void UserCommand::pass_on(int signal, bool reached_own_group) const {
  if (exit_status_) return;
  const pid_t group = getpgid(pid_);
  if (reached_own_group && group == getpgrp()) return;
  kill(reached_own_group && group == pid_ ? -group : pid_, signal);
}

std::vector<int> UserCommand::kill_all() {
  for (const int pid : processes()) {
    kill(pid, SIGTERM);
    kill(pid, SIGCONT);
  }
  const Seconds start = monotonic_now();
  // A process that is forking as the list is read may be missed, but it is then a child of ours.
  for (int empty_rounds = 0; empty_rounds < 2;) {
    usleep(20'000);
    reap();
    std::vector<int> left = processes();
    empty_rounds = left.empty() ? empty_rounds + 1 : 0;
    const Seconds waited = monotonic_now() - start;
    if (waited > time_to_die) return left;
    for (const int pid : waited > time_to_exit ? left : std::vector<int>{}) kill(pid, SIGKILL);
  }
  return {};
}

}  // namespace ddpdiag
