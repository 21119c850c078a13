#include "tool/system/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_output = 256 << 20;
constexpr std::size_t max_errors = 16 << 10;

// Returns the end to write to.
Descriptor make_pipe(Descriptor& read_end) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw errno_error("cannot make a pipe");
  read_end = Descriptor{ends[0]};
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Descriptor{ends[1]};
}

// A pipe's worth at most, so that a program that never stops printing cannot hold up the others.
void read_some(Descriptor& pipe, std::string& text) {
  std::array<char, 1 << 16> chunk;
  for (int round = 0; pipe && round < 16; ++round) {
    const ssize_t got = read(pipe.get(), chunk.data(), chunk.size());
    if (got < 0) return;
    if (got == 0) pipe = Descriptor{};
    text.append(chunk.data(), got);
  }
}

}  // namespace

Subprocess::Subprocess(const Words& words, Seconds patience)
    : deadline_{monotonic_now() + patience} {
  const Descriptor output = make_pipe(output_);
  const Descriptor errors = make_pipe(errors_);
  // An inherited SIG_IGN would leave no exit status.
  std::signal(SIGCHLD, SIG_DFL);
  try {
    pid_ = spawn(words, [&] {
      setsid();
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      dup2(output.get(), STDOUT_FILENO);
      dup2(errors.get(), STDERR_FILENO);
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    });
  } catch (const CannotStart& error) {
    outcome_ = {.status = error.status, .errors = error.what()};
  }
}

// SIGTERM lets srun and mpirun take down what they started. Waiting for them could take as long as
// a dead host does.
Subprocess::~Subprocess() {
  if (pid_ > 0) kill(-pid_, SIGTERM);
}

std::optional<Outcome> Subprocess::check() {
  // Its end does not close the pipes if it leaves a daemon, as ssh's ControlPersist does.
  if (int status = 0; pid_ > 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    outcome_.status = shell_status(status);
    pid_ = 0;
  }
  read_some(output_, outcome_.output);
  std::string& errors = outcome_.errors;
  read_some(errors_, errors);
  errors.erase(0, errors.size() - std::min(errors.size(), max_errors));
  const bool floods = outcome_.output.size() > max_output;
  if (floods) outcome_ = {.status = 1, .errors = "it printed more than 256 MiB"};
  if (!outcome_.status && monotonic_now() < deadline_) return std::nullopt;
  return std::move(outcome_);
}

void Subprocess::wait_for_any(const std::vector<const Subprocess*>& all) {
  std::vector<pollfd> pipes;
  for (const Subprocess* one : all) {
    pipes.push_back({one->output_.get(), POLLIN});
    pipes.push_back({one->errors_.get(), POLLIN});
  }
  constexpr int pause_ms = 20;
  poll(pipes.data(), pipes.size(), pause_ms);
}

Outcome run_and_wait(const Words& words, Seconds patience) {
  for (Subprocess process{words, patience};; Subprocess::wait_for_any({&process})) {
    if (auto outcome = process.check()) return std::move(*outcome);
  }
}

std::string complaint_of(const Outcome& outcome) {
  constexpr std::size_t max_length = 200;
  const std::string& errors = outcome.errors;
  const std::size_t last = errors.find_last_not_of(" \t\r\n-.");
  if (last == std::string::npos) {
    return outcome.status ? fmt::format("it ended with status {}", *outcome.status)
                          : "it did not end";
  }
  // Open MPI frames a paragraph with lines of dashes, and says what is wrong at its start.
  const std::size_t frame = errors.rfind("-----\n", last);
  const std::size_t start = frame != std::string::npos ? frame + 6 : errors.rfind('\n', last) + 1;
  std::string text = errors.substr(start, last + 1 - start);
  text.erase(std::min(text.find(".\n"), text.size()));
  // Go's errors, such as kubectl's, end in their cause.
  if (text.size() > max_length) text.replace(max_length / 3, text.size() - max_length, " ... ");
  std::ranges::replace(text, '\n', ' ');
  return text;
}

}  // namespace ddpdiag
