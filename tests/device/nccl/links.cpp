#include "nccl/links.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "nccl/failure.h"

namespace device::nccl {
namespace {

struct Header {
  int sender;
  Channel channel;
  size_t size;
};

Descriptor checked(int fd) {
  expect(fd >= 0, ncclSystemError, "cannot make a file descriptor");
  return Descriptor{fd};
}

// The size is part of the name: ranks that disagree about it never meet, and wait as NCCL's do.
sockaddr_un address_of(uint64_t id, int rank, int size) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1,
                "simulated-nccl/%016" PRIx64 "/%d-of-%d", id, rank, size);
  return address;
}

Descriptor listen_on(const sockaddr_un& address) {
  Descriptor listener = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  expect(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
         ncclInvalidUsage, "this rank of the communicator is already taken");
  expect(listen(listener.get(), SOMAXCONN) == 0, ncclSystemError, "cannot listen for peers");
  return listener;
}

// Empty if nobody listens there.
Descriptor dial(const sockaddr_un& address) {
  Descriptor link = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  return ::connect(link.get(), generic, sizeof address) == 0 ? std::move(link) : Descriptor{};
}

}  // namespace

Links::Links()
    : interruption_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))},
      closing_{checked(eventfd(0, EFD_CLOEXEC))} {}

Links::~Links() {
  eventfd_write(closing_.get(), 1);
  if (reader_.joinable()) reader_.join();
}

std::vector<Bytes> Links::connect(uint64_t id, int rank, int size, const Bytes& greeting) {
  rank_ = rank;
  outgoing_.resize(static_cast<size_t>(size));
  listener_ = listen_on(address_of(id, rank, size));
  reader_ = std::thread{&Links::read_until_closed, this};

  const auto greet = [&](int peer) {
    Descriptor& link = outgoing_[static_cast<size_t>(peer)];
    if (link || peer == rank) return true;
    link = dial(address_of(id, peer, size));
    if (link) send(peer, Channel::hello, greeting);
    return static_cast<bool>(link);
  };
  // Greet the ranks that came earlier, and answer the later ones as they arrive: nobody polls.
  for (int peer = 0; peer < size; ++peer) greet(peer);
  std::vector<Bytes> greetings;
  for (int peer = 0; peer < size; ++peer) {
    greetings.push_back(peer == rank ? greeting : receive(peer, Channel::hello));
    expect(greet(peer), ncclRemoteError, "a peer went away during initialization");
  }
  return greetings;
}

void Links::send(int peer, Channel channel, std::span<const char> message) {
  if (peer == rank_) return deliver(peer, channel, {message.begin(), message.end()});
  const Header header{rank_, channel, message.size()};
  const Descriptor& link = outgoing_[static_cast<size_t>(peer)];
  const std::lock_guard lock{send_mutex_};
  write_all(link, {reinterpret_cast<const char*>(&header), sizeof header});
  write_all(link, message);
}

void Links::write_all(const Descriptor& socket, std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes = bytes.subspan(static_cast<size_t>(sent));
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) return;  // the peer is gone
    std::array<pollfd, 2> watched{{{interruption_.get(), POLLIN, 0}, {socket.get(), POLLOUT, 0}}};
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) throw Interrupted{};
  }
}

Bytes Links::receive(int peer, Channel channel) {
  std::unique_lock lock{mutex_};
  auto& queue = inbox_[{peer, channel}];
  changed_.wait(lock, [&] { return interrupted_ || !queue.empty(); });
  if (interrupted_) throw Interrupted{};
  Bytes message = std::move(queue.front());
  queue.pop_front();
  return message;
}

void Links::hang() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return interrupted_; });
  throw Interrupted{};
}

void Links::interrupt() {
  const std::lock_guard lock{mutex_};
  interrupted_ = true;
  eventfd_write(interruption_.get(), 1);
  changed_.notify_all();
}

void Links::resume() {
  const std::lock_guard lock{mutex_};
  interrupted_ = false;
  eventfd_t ignored = 0;
  eventfd_read(interruption_.get(), &ignored);
}

void Links::deliver(int peer, Channel channel, Bytes message) {
  const std::lock_guard lock{mutex_};
  inbox_[{peer, channel}].push_back(std::move(message));
  changed_.notify_all();
}

// Delivers the messages that are now whole. False once the peer has closed the link.
bool Links::read_some(Incoming& incoming) {
  std::array<char, 65536> chunk;
  const ssize_t got = recv(incoming.socket.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
  Bytes& unread = incoming.unread;
  unread.insert(unread.end(), chunk.begin(), chunk.begin() + got);
  for (Header header{}; unread.size() >= sizeof header;) {
    std::memcpy(&header, unread.data(), sizeof header);
    if (unread.size() - sizeof header < header.size) break;
    const auto start = unread.begin() + sizeof header;
    const auto end = start + static_cast<ptrdiff_t>(header.size);
    deliver(header.sender, header.channel, {start, end});
    unread.erase(unread.begin(), end);
  }
  return true;
}

void Links::read_until_closed() {
  pthread_setname_np(pthread_self(), "device-links");
  std::vector<Incoming> links;
  while (true) {
    std::vector<pollfd> watched{{closing_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const Incoming& link : links) watched.push_back({link.socket.get(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;
    for (size_t i = 0; i < links.size(); ++i) {
      if (watched[2 + i].revents != 0 && !read_some(links[i])) links[i].socket = Descriptor{};
    }
    if (watched[1].revents != 0) {
      links.push_back({Descriptor{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}, {}});
    }
    std::erase_if(links, [](const Incoming& link) { return !link.socket; });
  }
}

}  // namespace device::nccl
