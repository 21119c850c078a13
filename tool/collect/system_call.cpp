#include "tool/collect/system_call.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/collect/proc/sleep_point.h"
#include "tool/collect/proc/system_call_table.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_watched = 1024;  // Descriptors of one poll.

using Arguments = std::array<std::uint64_t, 6>;

// Up to `count` items: fewer where the mapping ends.
template <class Item>
std::vector<Item> peek(Target& target, std::uint64_t address, std::size_t count) {
  std::vector<Item> items(count);
  const std::span bytes{reinterpret_cast<char*>(items.data()), count * sizeof(Item)};
  items.resize(target.read_some(address, bytes) / sizeof(Item));
  return items;
}

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  for (const auto& [child, stat] : read_process_table()) {
    if (stat.parent_pid == pid && stat.alive()) children.push_back(child);
  }
  return children;
}

// Fills in a SystemCall's resource, target and holders from the call's arguments. Without `files`,
// it asks /proc nothing.
class Decoder {
 public:
  Decoder(const Process& process, Target& target, const Arguments& arguments, OpenFiles* files,
          SystemCall& call)
      : process_{process},
        target_{target},
        pid_{process.pid},
        arguments_{arguments},
        files_{files},
        call_{call} {}

  void decode(CallShape shape) {
    switch (shape) {
      case CallShape::nothing:
        return;
      case CallShape::sleep:
        return watched({});
      case CallShape::futex:
        return futex();
      case CallShape::descriptor:
        return descriptor(number(0));
      case CallShape::path:
        return path(AT_FDCWD, arguments_[0]);
      case CallShape::path_at:
        return path(number(0), arguments_[1]);
      case CallShape::flock:
        return file_lock();
      case CallShape::fcntl:
        return number(1) == F_SETLKW || number(1) == F_OFD_SETLKW ? file_lock()
                                                                  : descriptor(number(0));
      case CallShape::poll:
        return watched(polled());
      case CallShape::select:
        return watched(selected());
      case CallShape::epoll:
        return watched(registered());
      case CallShape::wait4:
        return child(number(0));
      case CallShape::waitid:
        return child(number(0) == P_PID ? number(1) : -1);
    }
  }

 private:
  [[nodiscard]] int number(std::size_t index) const { return static_cast<int>(arguments_[index]); }

  [[nodiscard]] std::string link_of(int fd) const {
    return files_ != nullptr ? files_->link(pid_, fd) : "";
  }

  void futex() {
    // pthread_join waits on a futex that is not marked private, while it holds the thread's id.
    const bool joins =
        std::any_of(process_.threads.begin(), process_.threads.end(), [&](const Thread& thread) {
          return (number(1) & FUTEX_PRIVATE_FLAG) == 0 && number(2) > 1 &&
                 target_.inner_id(thread.tid) == number(2);
        });
    const bool is_private = (number(1) & FUTEX_PRIVATE_FLAG) != 0 || joins;
    call_.resource = is_private ? Resource::private_lock : Resource::shared_lock;
  }

  void descriptor(int fd) {
    const std::string link = link_of(fd);
    if (link.starts_with("/dev/pts/") || link.starts_with("/dev/tty") || link == "/dev/console") {
      call_.resource = Resource::terminal;
    } else if (link.starts_with("pipe:")) {
      call_.resource = Resource::pipe;
      // Healthy loaders poll their pipes all the time: that is not worth a search of the host.
      call_.holders = files_->pipe_peers(
          pid_, fd, call_.timed ? OpenFiles::Search::known : OpenFiles::Search::host);
    } else if (const std::uint64_t inode = inode_in_link(link, "socket")) {
      return socket(fd, inode);
    } else if (link.starts_with('/')) {
      call_.resource = Resource::file;
    }
    call_.target = standard_stream(fd).value_or(link);
  }

  [[nodiscard]] std::optional<std::string> standard_stream(int fd) const {
    constexpr std::array names{"stdin", "stdout", "stderr"};
    if (fd < 0 || fd > 2 || (fd > 0 && call_.resource == Resource::file)) return std::nullopt;
    return names.at(fd);
  }

  void socket(int fd, std::uint64_t inode) {
    call_.resource = Resource::socket;
    const TcpTable& table = files_->tcp_table(pid_);
    const auto own = table.find(inode);
    if (own == table.end() || own->second.listening) {
      call_.target = standard_stream(fd).value_or("");
      return;
    }
    const Socket& near = own->second;
    call_.target = fmt::format("{}:{}", near.peer_address, near.peer_port);
    call_.holders = files_->socket_peers(pid_, near);
  }

  void path(int folder, std::uint64_t address) {
    const auto bytes = peek<char>(target_, address, PATH_MAX);
    const std::string name(bytes.begin(), std::find(bytes.begin(), bytes.end(), '\0'));
    const std::string base = folder == AT_FDCWD ? process_.directory : link_of(folder);
    call_.resource = Resource::file;
    if (name.empty()) {
      call_.target = folder == AT_FDCWD ? "" : base;
    } else {
      call_.target = name.starts_with('/') || base.empty() ? name : base + '/' + name;
    }
  }

  void file_lock() {
    call_.resource = Resource::file_lock;
    call_.target = link_of(number(0));
    if (files_ != nullptr) call_.holders = lock_holders(read_or_empty("/proc/locks"), pid_);
  }

  void child(int awaited) {
    call_.resource = Resource::child;
    if (awaited > 0 && target_.inner_id(pid_) == pid_) {
      call_.holders = {awaited};
      return;
    }
    if (files_ == nullptr) return;
    call_.holders = children_of(pid_);
    std::erase_if(call_.holders,
                  [&](int pid) { return awaited > 0 && inner_id(pid, pid) != awaited; });
  }

  // Describes the first descriptor that is more than an event counter, and adds the holders of the
  // other pipes: a parent waits for all its children's pipes at once.
  void watched(const std::vector<int>& fds) {
    if (fds.empty()) call_.resource = Resource::timer;
    for (const int fd : fds) {
      if (call_.resource == Resource::other) {
        descriptor(fd);
      } else if (call_.resource == Resource::pipe && link_of(fd).starts_with("pipe:")) {
        for (const int pid : files_->pipe_peers(pid_, fd, OpenFiles::Search::known)) {
          if (std::count(call_.holders.begin(), call_.holders.end(), pid) == 0) {
            call_.holders.push_back(pid);
          }
        }
      }
    }
  }

  [[nodiscard]] std::vector<int> polled() const {
    const std::size_t count = std::min<std::size_t>(arguments_[1], max_watched);
    std::vector<int> fds;
    for (const pollfd& entry : peek<pollfd>(target_, arguments_[0], count)) fds.push_back(entry.fd);
    fds.resize(count, -1);
    return fds;
  }

  [[nodiscard]] std::vector<int> selected() const {
    const std::size_t count = std::min<std::size_t>(number(0), max_watched);
    std::vector<int> fds;
    for (const std::uint64_t set : {arguments_[1], arguments_[2]}) {
      const auto bits = peek<std::uint8_t>(target_, set, (count + 7) / 8);
      for (std::size_t fd = 0; fd < std::min(count, bits.size() * 8); ++fd) {
        if ((bits[fd / 8] >> (fd % 8) & 1) != 0) fds.push_back(static_cast<int>(fd));
      }
    }
    if (count > 0 && fds.empty()) fds.push_back(-1);
    return fds;
  }

  [[nodiscard]] std::vector<int> registered() const {
    const std::string info =
        files_ == nullptr ? ""
                          : read_or_empty(proc_path(pid_, fmt::format("fdinfo/{}", number(0))));
    const auto words = tokens(info);
    std::vector<int> fds{-1};  // Another thread may add one: an empty set is no mere timer.
    for (std::size_t word = 0; word + 1 < words.size() && fds.size() < max_watched; ++word) {
      if (words[word] == "tfd:") fds.push_back(leading_number(words[word + 1]));
    }
    return fds;
  }

  const Process& process_;
  Target& target_;
  int pid_;
  const Arguments& arguments_;
  OpenFiles* files_;
  SystemCall& call_;
};

const CallInfo* call_by_wait_channel(int pid, int tid) {
  return system_call_sleeping_in(read_task_file(pid, tid, "wchan"));
}

std::optional<SystemCall> without_arguments(int pid, int tid) {
  const CallInfo* info = call_by_wait_channel(pid, tid);
  if (info == nullptr) return std::nullopt;
  SystemCall call{.name = std::string{info->name}};
  if (info->shape == CallShape::sleep) call = {call.name, Resource::timer, "", {}, true};
  if (info->shape == CallShape::descriptor) call.resource = Resource::pipe;
  if (info->shape == CallShape::path_at) call.resource = Resource::file;
  if (info->shape == CallShape::wait4) call = {call.name, Resource::child, "", children_of(pid)};
  if (info->shape == CallShape::flock) {
    call = {call.name, Resource::file_lock, "", lock_holders(read_or_empty("/proc/locks"), pid)};
  }
  // A futex or a poll may have a timeout, and only its arguments would tell.
  if (info->shape == CallShape::futex || info->shape == CallShape::poll) call.timed = true;
  return call;
}

std::optional<SystemCall> decode_call(const Process& process, Target& target,
                                      const SleepPoint& point, OpenFiles* files) {
  if (point.system_call < 0) return std::nullopt;
  const Arguments& arguments = point.arguments;
  const CallInfo* info = find_system_call(point.system_call);
  if (info == nullptr) return SystemCall{.name = fmt::format("system call {}", point.system_call)};

  SystemCall call{.name = std::string{info->name}};
  call.timed = info->shape == CallShape::sleep ||
               (info->timeout_pointer >= 0 && arguments.at(info->timeout_pointer) != 0) ||
               (info->timeout_milliseconds >= 0 &&
                static_cast<int>(arguments.at(info->timeout_milliseconds)) >= 0);
  Decoder{process, target, arguments, files, call}.decode(info->shape);
  return call;
}

}  // namespace

std::optional<SystemCall> read_system_call(const Process& process, Target& target, int tid,
                                           OpenFiles& files) {
  const std::string text = read_task_file(process.pid, tid, "syscall");
  if (text.empty()) return without_arguments(process.pid, tid);
  auto point = parse_sleep_point(text);
  if (!point) return std::nullopt;
  // A sleep that was stopped once goes on under another number, with its arguments in place.
  if (point->system_call == SYS_restart_syscall) {
    if (const CallInfo* original = call_by_wait_channel(process.pid, tid))
      point->system_call = original->number;
  }
  return decode_call(process, target, *point, &files);
}

std::optional<SystemCall> system_call_at(const Process& process, Target& target,
                                         const SleepPoint& point) {
  return decode_call(process, target, point, nullptr);
}

}  // namespace ddpdiag
