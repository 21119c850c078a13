// The whole terminal, for as long as this lives. It is left as it was found, also on a signal.
#pragma once

#include <termios.h>

#include <csignal>
#include <functional>
#include <span>

#include "analyzers/model/trace.h"
#include "tool/system/file.h"

namespace ddpdiag {

struct TerminalSize {
  int columns = 0;
  int rows = 0;
};

// Nothing unless stdout is a terminal that knows its size.
std::optional<TerminalSize> terminal_size();

enum class Key : std::uint8_t {
  up,
  down,
  page_up,
  page_down,
  home,
  end,
  open,
  back,
  mark,
  help,
  other
};

class FullScreen {
 public:
  FullScreen();
  FullScreen(const FullScreen&) = delete;
  ~FullScreen();

  void draw(std::span<const std::string> lines) const;

  enum class Event : std::uint8_t { time_is_up, redraw, quit };
  // `q` and the signals that end a program give `quit`. Other keys go to `press`, and give
  // `redraw`.
  Event wait(Seconds timeout, const std::function<void(Key)>& press);

 private:
  void enter();
  void leave();

  std::optional<termios> modes_;
  sigset_t mask_{};
  Descriptor signals_;
  bool reads_keys_ = false;
};

}  // namespace ddpdiag
