// A forked process for tests to look at, and a folder for its files. Both are always cleaned up.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

namespace ddpdiag::testing {

class Child {
 public:
  template <class Body>
  explicit Child(Body body, int parent = getpid()) : pid_{fork()} {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // An orphan would keep ctest waiting. A parent outside its PID namespace reads as 0.
    if (getppid() != parent && getppid() != 0) _exit(0);
    // doctest's handlers would report the child's signals as a failed test.
    for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
    body();
    _exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (reaped_) return;
    kill(pid_, SIGKILL);
    reap();
  }

  [[nodiscard]] int pid() const { return pid_; }

  // Its wait status.
  int reap() {
    int status = -1;
    waitpid(pid_, &status, 0);
    reaped_ = true;
    return status;
  }

 private:
  int pid_;
  bool reaped_ = false;
};

class WorkFolder {
 public:
  WorkFolder() : path_{std::filesystem::temp_directory_path() / "ddpdiag-test-XXXXXX"} {
    path_ = std::filesystem::canonical(mkdtemp(path_.data()));
  }
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + '/' + name; }
  void write(const std::string& name, const std::string& text) const {
    std::ofstream{*this / name} << text;
  }

 private:
  std::string path_;
};

// The limit only ends a test that is already broken.
template <class Condition>
void wait_until(Condition condition) {
  for (int tries = 0; !condition(); ++tries) {
    if (tries == 12'000) throw std::runtime_error{"gave up waiting"};
    usleep(5000);
  }
}

[[noreturn]] inline void sleep_for_ever() {
  for (;;) sleep(1000);
}

}  // namespace ddpdiag::testing
