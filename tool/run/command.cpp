#include "tool/run/command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "inject/shared/environment.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/run/ring_upkeep.h"
#include "tool/system/clock.h"
#include "tool/system/io_process.h"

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
                         const std::map<std::string, std::string>& variables, Signals& signals)
    : witness_{signals.witness()} {
  if (const auto folder = variables.find(ring_folder_variable); folder != variables.end())
    ring_folder_ = folder->second;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  signals.note_command_starts();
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
    forget_io_process(child);
    if (awaited_.contains(child)) awaited_[child] = shell_status(status);
    if (child != pid_ || exit_status_) continue;
    exit_status_ = shell_status(status);
    if (WIFSIGNALED(status)) fatal_signal_ = WTERMSIG(status);
  }
}

std::optional<int> UserCommand::take_status_of(int pid) {
  const std::optional<int> status = awaited_[pid];
  if (status) awaited_.erase(pid);
  return status;
}

std::vector<int> UserCommand::processes() const {
  std::vector<int> pids = descendants_of(getpid());
  std::erase_if(pids, [&](int pid) { return pid == witness_ || is_io_process(pid); });
  return pids;
}

void UserCommand::pass_on(const Received& received, bool reached_own_group) const {
  if (exit_status_) return;
  const pid_t group = getpgid(pid_);
  if (reached_own_group && group == getpgrp()) return;
  if (received.value) {
    sigqueue(pid_, received.signal, *received.value);
  } else {
    kill(reached_own_group && group == pid_ ? -group : pid_, received.signal);
  }
}

void UserCommand::kill_ranks(const std::vector<int>& pids) const {
  const ProcessTable table = read_process_table();
  std::vector<int> ranks = descendants_in(table, getpid());
  std::erase_if(ranks, [&](int pid) { return std::ranges::count(pids, pid) == 0; });
  // The ranks first, so that none reacts to the death of its workers.
  for (const int rank : ranks) kill(rank, SIGKILL);
  for (const int rank : ranks) {
    for (const int worker : descendants_in(table, rank)) kill(worker, SIGKILL);
  }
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
