#include "tool/system/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace ddpdiag {
namespace {

// Empty when the terminal is gone. A slow link may split the bytes of one key.
std::string read_typed() {
  constexpr int patience_ms = 50;
  constexpr std::size_t most = 4096;
  std::string typed;
  pollfd input{STDIN_FILENO, POLLIN};
  for (char next = 0; typed.size() < most && read(STDIN_FILENO, &next, 1) == 1;) {
    typed += next;
    const bool may_go_on =
        next == '\x1b' || next == '[' || next == 'O' || (next >= '0' && next <= ';');
    if (poll(&input, 1, may_go_on ? patience_ms : 0) <= 0) break;
  }
  return typed;
}

// One character, or a sequence such as "\x1b[A" or "\x1b[5~".
std::string_view first_key(std::string_view typed) {
  if (!typed.starts_with("\x1b[") && !typed.starts_with("\x1bO")) return typed.substr(0, 1);
  return typed.substr(0, std::min(typed.find_first_not_of("0123456789;", 2), typed.size()) + 1);
}

Key key_from(std::string_view typed) {
  constexpr std::pair<std::string_view, Key> keys[] = {{"k", Key::up},
                                                       {"\x1b[A", Key::up},
                                                       {"\x1bOA", Key::up},
                                                       {"j", Key::down},
                                                       {"\x1b[B", Key::down},
                                                       {"\x1bOB", Key::down},
                                                       {"\x1b[5~", Key::page_up},
                                                       {"\x1b[6~", Key::page_down},
                                                       {"\x1b[H", Key::home},
                                                       {"\x1bOH", Key::home},
                                                       {"\x1b[1~", Key::home},
                                                       {"\x1b[F", Key::end},
                                                       {"\x1bOF", Key::end},
                                                       {"\x1b[4~", Key::end},
                                                       {"\n", Key::open},
                                                       {"\r", Key::open},
                                                       {"\x1b[C", Key::open},
                                                       {"\x1bOC", Key::open},
                                                       {"\x1b", Key::back},
                                                       {"\x7f", Key::back},
                                                       {"\x1b[D", Key::back},
                                                       {"\x1bOD", Key::back},
                                                       {" ", Key::mark},
                                                       {"?", Key::help}};
  const auto* found = std::ranges::find(keys, typed, &std::pair<std::string_view, Key>::first);
  return found == std::end(keys) ? Key::other : found->second;
}

}  // namespace

std::optional<TerminalSize> terminal_size() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return std::nullopt;
  return TerminalSize{size.ws_col, size.ws_row};
}

FullScreen::FullScreen() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
    sigaddset(&handled, signal);
  pthread_sigmask(SIG_BLOCK, &handled, &mask_);
  signals_ = Descriptor{signalfd(-1, &handled, SFD_CLOEXEC)};
  enter();
}

FullScreen::~FullScreen() {
  leave();
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

// The alternate screen, without a cursor, and keys as they are typed.
void FullScreen::enter() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    modes_ = modes;
    modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
    reads_keys_ = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
  }
  write_all(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l");
}

void FullScreen::leave() {
  write_all(STDOUT_FILENO, "\x1b[?25h\x1b[?1049l");
  if (modes_) tcsetattr(STDIN_FILENO, TCSAFLUSH, &*modes_);
}

void FullScreen::draw(std::span<const std::string> lines) const {
  std::string text = "\x1b[H\x1b[J";
  for (const std::string& line : lines) text += (&line == lines.data() ? "" : "\r\n") + line;
  write_all(STDOUT_FILENO, text);
}

FullScreen::Event FullScreen::wait(Seconds timeout, const std::function<void(Key)>& press) {
  pollfd sources[] = {{signals_.get(), POLLIN}, {reads_keys_ ? STDIN_FILENO : -1, POLLIN}};
  if (poll(sources, 2, static_cast<int>(1000 * std::max(0.0, timeout))) == 0)
    return Event::time_is_up;
  if (signalfd_siginfo received{};
      sources[0].revents != 0 && read(signals_.get(), &received, sizeof received) > 0) {
    if (received.ssi_signo == SIGWINCH) return Event::redraw;
    if (received.ssi_signo != SIGTSTP) return Event::quit;
    leave();
    kill(getpid(), SIGSTOP);
    enter();
  } else if (sources[1].revents != 0) {
    const std::string typed = read_typed();
    if (typed.empty()) return Event::quit;
    for (std::string_view rest = typed; !rest.empty(); rest.remove_prefix(first_key(rest).size())) {
      if (rest.starts_with('q')) return Event::quit;
      press(key_from(first_key(rest)));
    }
  }
  return Event::redraw;
}

}  // namespace ddpdiag
