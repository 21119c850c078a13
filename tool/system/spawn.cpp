#include "tool/system/spawn.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

namespace ddpdiag {

int spawn(const Words& words, const std::function<void()>& prepare) {
  const auto cannot_start = [&](int error, int status) {
    const char* why = error == ENOENT && words[0].find('/') == std::string::npos
                          ? "command not found"
                          : std::strerror(error);
    return CannotStart{fmt::format("cannot run {}: {}.", words[0], why), status};
  };
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw cannot_start(errno, exit_own_error);
  const Descriptor errors{ends[0]};
  Descriptor write_end{ends[1]};
  const pid_t pid = fork();
  if (pid < 0) throw cannot_start(errno, exit_own_error);
  if (pid == 0) {
    prepare();
    execvp(arguments[0], arguments.data());
    const int error = errno;
    write_all(write_end.get(), {reinterpret_cast<const char*>(&error), sizeof error});
    _exit(exit_not_found);
  }
  write_end = Descriptor{};
  if (int error = 0; read(errors.get(), &error, sizeof error) == sizeof error) {
    waitpid(pid, nullptr, 0);
    throw cannot_start(error, error == ENOENT ? exit_not_found : exit_cannot_execute);
  }
  return pid;
}

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

}  // namespace ddpdiag
