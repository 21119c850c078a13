// One rank's connections to the other ranks of a communicator. They are abstract Unix sockets, so
// nothing is left behind when a rank is killed. As over NVLink, a peer that dies just falls silent.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace device::nccl {

using Bytes = std::vector<char>;

// Messages keep their order within a channel only.
enum class Channel : uint32_t { hello, split, collective, sent, receiving };

// Thrown by whatever is waiting on links that get interrupted.
struct Interrupted {};

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_{fd} {}
  Descriptor(Descriptor&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

class Links {
 public:
  Links();
  ~Links();

  // Waits for all the ranks that use this id, and returns each one's greeting.
  std::vector<Bytes> connect(uint64_t id, int rank, int size, const Bytes& greeting);

  // Once this returns, the message arrives even if this process exits. A rank may send to itself.
  void send(int peer, Channel channel, std::span<const char> message);
  Bytes receive(int peer, Channel channel);
  // Waits for an interruption.
  [[noreturn]] void hang();

  void interrupt();
  void resume();

 private:
  struct Incoming {
    Descriptor socket;
    Bytes unread;
  };

  void write_all(const Descriptor& socket, std::span<const char> bytes);
  void deliver(int peer, Channel channel, Bytes message);
  bool read_some(Incoming& incoming);
  void read_until_closed();

  int rank_ = 0;
  Descriptor listener_;
  Descriptor interruption_;
  Descriptor closing_;
  std::thread reader_;

  std::mutex send_mutex_;
  std::vector<Descriptor> outgoing_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, Channel>, std::deque<Bytes>> inbox_;
  bool interrupted_ = false;
};

}  // namespace device::nccl
