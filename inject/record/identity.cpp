#include "inject/record/identity.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "inject/record/primitives.h"
#include "inject/record/secrets.h"
#include "inject/shared/environment.h"
#include "inject/shared/ring_checks.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

// `to` must be zeroed: its last byte stays the terminator.
void read_into(std::span<char> to, const char* path) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  if (read(fd, to.data(), to.size() - 1) < 0) to[0] = '\0';
  close(fd);
}

std::uint64_t read_start_ticks() {
  char stat[1024] = {};
  read_into(stat, "/proc/self/stat");
  const char* field = std::strrchr(stat, ')');
  for (int skipped = 0; skipped < 20 && field != nullptr; ++skipped) {
    field = std::strchr(field + 1, ' ');
  }
  return field != nullptr ? std::strtoull(field, nullptr, 10) : 0;
}

// A loopback address means the same to two processes only if this is equal.
std::uint64_t read_network() {
  char boot_id[40] = {};
  read_into(boot_id, "/proc/sys/kernel/random/boot_id");
  struct stat status {};
  if (boot_id[0] == '\0' || stat("/proc/self/ns/net", &status) != 0) return 0;
  return mix(hash_text(boot_id), status.st_ino);
}

}  // namespace

void write_identity(ring::File& file) noexcept {
  const KeptErrno kept;
  ring::Header& header = file.header;
  header.pid = getpid();
  header.start_ticks = read_start_ticks();
  const std::uint64_t since_boot = header.start_ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK));
  const std::uint64_t age = since_boot == 0 ? 0 : read_clock(CLOCK_BOOTTIME) - since_boot;
  header.started_at = now() - age;
  struct stat status {};
  if (stat("/proc/self/ns/pid", &status) == 0) header.pid_namespace = status.st_ino;
  file.network = read_network();
  read_into(file.command, "/proc/self/cmdline");
  if (getcwd(file.directory, sizeof file.directory) == nullptr) file.directory[0] = '\0';
  write_environment(file);
  note_secrets_of_environment(file);
}

void write_environment(ring::File& file) noexcept {
  store(file.checks.environment, 0);
  std::span<char> room{file.environment};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable{*entry};
    if (variable.size() + 2 > room.size()) continue;
    if (!is_recorded_variable(variable.substr(0, variable.find('=')))) continue;
    copy_text(room, variable);
    room = room.subspan(variable.size() + 1);
  }
  std::fill(room.begin(), room.end(), '\0');
  store(file.checks.environment, check_of_environment(file));
}

}  // namespace ddpdiag::inject
