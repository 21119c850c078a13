#include "tool/collect/memory/live_target.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"

namespace ddpdiag {

int LiveTarget::denial() {
  mappings();
  return denial_of_mappings_ != 0 ? denial_of_mappings_ : memory_.denial();
}

bool LiveTarget::read(Address address, std::span<char> bytes) {
  return memory_.read(address, bytes);
}

// Never through /proc/PID/mem, which would run on past a stack's end into a device's mapping.
std::size_t LiveTarget::read_some(Address address, std::span<char> bytes) {
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  return std::max<ssize_t>(process_vm_readv(pid_, &local, 1, &remote, 1, 0), 0);
}

const std::vector<Mapping>& LiveTarget::mappings() {
  if (mappings_) return *mappings_;
  const std::optional<std::string> text = read_maps(pid_);
  // Some capabilities open the maps, and nothing else of the process.
  if (!text || access(proc_path(pid_, "root").c_str(), F_OK) != 0) denial_of_mappings_ = errno;
  return mappings_.emplace(text ? parse_maps(*text) : std::vector<Mapping>{});
}

std::string LiveTarget::executable() { return link_target(proc_path(pid_, "exe")); }

// A path may be of another mount namespace, or deleted, as after an upgrade under a running job.
FoundFile LiveTarget::file_of(const Mapping& mapping) {
  std::vector<std::string> paths{
      proc_path(pid_, fmt::format("map_files/{:x}-{:x}", mapping.start, mapping.end))};
  if (executable() == mapping.path) paths.push_back(proc_path(pid_, "exe"));
  paths.push_back(proc_path(pid_, "root") + mapping.path);
  for (const std::string& path : paths) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        Descriptor{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)})
      return {path};
  }
  return {.problem = std::strerror(errno)};
}

std::optional<std::string> LiveTarget::absolute_path(std::string_view relative) {
  const std::string directory = link_target(proc_path(pid_, "cwd"));
  const std::string path = fmt::format("{}/{}", directory == "/" ? "" : directory, relative);
  if (access((proc_path(pid_, "root") + path).c_str(), F_OK) != 0) return std::nullopt;
  return path;
}

std::optional<RestingThread> LiveTarget::at_rest(int tid) {
  const std::uint64_t sleeps = times_slept(pid_, tid);
  const auto point = parse_sleep_point(read_task_file(pid_, tid, "syscall"));
  if (!point) return std::nullopt;
  return RestingThread{.point = *point, .times_slept = sleeps};
}

int LiveTarget::inner_id(int tid) {
  if (!has_our_ids_) has_our_ids_ = namespace_of(pid_, "pid") == namespace_of(getpid(), "pid");
  return *has_our_ids_ ? tid : ddpdiag::inner_id(pid_, tid);
}

Address LiveTarget::robust_list(int tid) {
  Address head = 0;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? head : 0;
}

Seconds LiveTarget::now() const { return monotonic_now(); }

Seconds LiveTarget::from_unix_time(Seconds time) const {
  const std::chrono::duration<Seconds> unix_now =
      std::chrono::system_clock::now().time_since_epoch();
  return time + (monotonic_now() - unix_now.count());
}

int refusal_of_copies(int pid) {
  char byte = 0;
  const bool has_failed = LiveTarget{pid}.read_some(0, {&byte, 1}) == 0;
  return has_failed && errno != EFAULT && errno != ESRCH ? errno : 0;
}

}  // namespace ddpdiag
