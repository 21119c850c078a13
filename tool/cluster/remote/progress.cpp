#include "tool/cluster/remote/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "analyzers/model/words.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";
constexpr std::size_t terminal_width = 79;

}  // namespace

Progress::Progress(std::size_t total) : total_{total}, on_terminal_{isatty(STDERR_FILENO) == 1} {}

Progress::~Progress() {
  if (on_terminal_) write_all(STDERR_FILENO, clear_line);
}

void Progress::show(std::size_t done, const Hosts& awaited) {
  if (monotonic_now() < next_at_) return;
  next_at_ = monotonic_now() + (on_terminal_ ? 0.1 : 5);
  const std::string line = fmt::format("ddpdiag: {} of {} done, waiting for {}", done,
                                       counted(total_, "host"), listed(awaited));
  write_all(STDERR_FILENO,
            on_terminal_ ? std::string{clear_line} + line.substr(0, terminal_width) : line + '\n');
}

}  // namespace ddpdiag
