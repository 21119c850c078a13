#include "tool/system/io_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <set>

namespace ddpdiag {
namespace {

constexpr Seconds patience_when_signalled = 2;
constexpr Seconds patience_with_started = 5;
// An answer's last byte.
constexpr char succeeded = '+';
constexpr char threw = '!';

std::set<int>& unreaped_io_processes() {
  static std::set<int> pids;
  return pids;
}

bool is_signalled() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

std::string answer_of(const IoProcess::Work& work) {
  try {
    return work() + succeeded;
  } catch (const std::exception& error) {
    return std::string{error.what()} + threw;
  }
}

}  // namespace

bool is_io_process(int pid) { return unreaped_io_processes().contains(pid); }
void note_io_process(int pid) { unreaped_io_processes().insert(pid); }
void forget_io_process(int pid) { unreaped_io_processes().erase(pid); }

IoProcess::~IoProcess() {
  if (pipe_ && is_io_process(pid_)) kill(pid_, SIGKILL);
}

bool IoProcess::launch(const Work& work) {
  answer_.clear();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  Descriptor read_end{ends[0]};
  const Descriptor write_end{ends[1]};
  pid_ = fork();
  if (pid_ < 0) return false;
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    if (stderr_ == Stderr::closed) dup2(nothing, STDERR_FILENO);
    write_all(write_end.get(), answer_of(work));
    _exit(0);
  }
  note_io_process(pid_);
  pipe_ = std::move(read_end);
  return true;
}

// Slices are counted, not a clock: time in which ddpdiag is suspended is not the work's.
bool IoProcess::finish() {
  constexpr int slice_ms = 100;
  std::array<char, 1 << 16> chunk;
  while (pipe_) {
    if (is_signalled()) patience_left_ = std::min(patience_left_, patience_when_signalled);
    pollfd event{pipe_.get(), POLLIN, 0};
    if (poll(&event, 1, patience_left_ > 0 ? slice_ms : 0) != 1) {
      if (patience_left_ <= 0) return false;
      patience_left_ -= slice_ms / 1000.0;
    } else if (const ssize_t got = read(pipe_.get(), chunk.data(), chunk.size()); got > 0) {
      answer_.append(chunk.data(), got);
    } else {
      pipe_ = Descriptor{};
      if (unreaped_io_processes().erase(pid_) > 0) waitpid(pid_, nullptr, 0);
    }
  }
  return true;
}

std::optional<std::string> IoProcess::call(Seconds patience, const Work& work) {
  if (!finish()) return std::nullopt;
  // The job may have used up the limit of processes.
  if (!launch(work)) answer_ = answer_of(work);
  patience_left_ = patience;
  if (!finish()) return std::nullopt;
  std::string answer = std::exchange(answer_, {});
  if (!answer.ends_with(succeeded) && !answer.ends_with(threw))
    throw Error{"the process that did ddpdiag's work on files was killed"};
  const bool failed = answer.back() == threw;
  answer.pop_back();
  if (failed) throw Error{answer};
  return answer;
}

bool IoProcess::start(const Work& work) {
  const Seconds left = std::exchange(patience_left_, 0);
  const bool is_free = finish();
  patience_left_ = is_free ? patience_with_started : left;
  return is_free && launch(work);
}

}  // namespace ddpdiag
