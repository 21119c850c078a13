// The last of what a process writes to stderr.
#include <unistd.h>

#include <cstdio>

#include "inject/hooks/libc.h"
#include "inject/python/frames.h"
#include "inject/record/lifecycle.h"
#include "inject/record/recorder.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(write)
DDPDIAG_FIND_REAL(fwrite)
DDPDIAG_FIND_REAL(fputs)

// torch.multiprocessing.spawn prints nothing: it pickles a rank's traceback for its parent to
// print.
bool is_spawns_traceback(std::string_view text) {
  constexpr std::size_t pickle_header = 32;
  constexpr std::string_view opening = "Traceback (most recent call last):";
  return text.starts_with('\x80') &&
         text.substr(0, pickle_header + opening.size()).find(opening) != std::string_view::npos &&
         python::read_text({"_wrap", "error_file"}).has_value();
}

}  // namespace

extern "C" {

// Only what the kernel accepted is read: the pointer may be bad.
DDPDIAG_EXPORT ssize_t write(int fd, const void* data, size_t size) {
  const ssize_t written = DDPDIAG_REAL(write)(fd, data, size);
  if (written <= 0 || recorder() == nullptr) return written;
  const std::string_view text{static_cast<const char*>(data), static_cast<std::size_t>(written)};
  if (fd == STDERR_FILENO || is_spawns_traceback(text)) note_stderr(text);
  return written;
}

// stdio reaches the kernel without `write`. C++'s last words before abort() come this way.
DDPDIAG_EXPORT size_t fwrite(const void* data, size_t size, size_t count, FILE* stream) {
  if (stream == stderr) note_stderr({static_cast<const char*>(data), size * count});
  return DDPDIAG_REAL(fwrite)(data, size, count, stream);
}

DDPDIAG_EXPORT int fputs(const char* text, FILE* stream) {
  if (stream == stderr) note_stderr(text);
  return DDPDIAG_REAL(fputs)(text, stream);
}

}  // extern "C"
