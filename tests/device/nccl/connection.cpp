#include "nccl/connection.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "nccl/arithmetic.h"

namespace device::nccl {
namespace {

// In this mode the proxy picks each step's buffer from a pool that connections share.
constexpr int kBufferAtOffset = 1;

LinkState state_of_link(const Channel& channel, int peer) {
  if (!channel.fault) return LinkState::working;
  const FaultSetting& fault = *channel.fault;
  const int rank = channel.comm.rank;
  if (!fault.cuts(rank, peer)) return LinkState::working;
  return fault.loses_peer && fault.a == rank ? LinkState::closed : LinkState::stalled;
}

}  // namespace

Connection::Connection(const Channel& channel, ncclConnInfo& info, Pace pace)
    : channel_{channel}, info_{info}, steps_per_slice_{pace.steps_per_slice} {
  info_.step = round_up(info_.step, pace.slices_per_chunk * pace.steps_per_slice);
}

// A GPU's wait costs the host no CPU, so this one sleeps, for longer the longer it has waited.
char* Connection::await_buffer(uint64_t* counter, uint64_t slack) const {
  using std::chrono::microseconds;
  constexpr microseconds kLongestPause{20'000};
  const uint64_t wanted = info_.step + steps_per_slice_;
  for (microseconds pause{20}; std::atomic_ref{*counter}.load() + slack < wanted;
       pause = std::min(pause * 9 / 8, kLongestPause)) {
    if (std::atomic_ref{*channel_.comm.abortFlag}.load() != 0) return nullptr;
    std::this_thread::sleep_for(pause);
  }
  char* buffers = info_.buffs[kSimpleProtocol];
  const uint64_t slot = info_.step % kSteps;
  if (info_.connFifo != nullptr && info_.connFifo[slot].mode == kBufferAtOffset) {
    return buffers + info_.connFifo[slot].offset;
  }
  return buffers + slot * static_cast<uint64_t>(info_.stepSize);
}

Receiver::Receiver(const Channel& channel, int peer, Purpose purpose, Pace pace)
    : Connection{channel, channel.state().peers[peer]->recv[static_cast<int>(purpose)], pace} {
  std::atomic_ref{*info_.head}.store(info_.step);  // frees the steps that rounding skipped
}

const char* Receiver::await_slice() const { return await_buffer(info_.tail, 0); }

void Receiver::release_slice() {
  info_.step += steps_per_slice_;
  std::atomic_ref{*info_.head}.store(info_.step);
}

Sender::Sender(const Channel& channel, int peer, Purpose purpose, Pace pace)
    : Connection{channel, channel.state().peers[peer]->send[static_cast<int>(purpose)], pace},
      link_{state_of_link(channel, peer)} {}

char* Sender::await_room() { return buffer_ = await_buffer(info_.head, kSteps); }

void Sender::send_slice(size_t bytes) {
  const bool through_proxy = info_.connFifo != nullptr;
  if (through_proxy) {
    if (link_ != LinkState::working && buffer_ != nullptr) break_link_at(buffer_, link_);
    std::atomic_ref{info_.connFifo[info_.step % kSteps].size}.store(static_cast<long>(bytes));
  }
  info_.step += steps_per_slice_;
  if (through_proxy || link_ == LinkState::working) std::atomic_ref{*info_.tail}.store(info_.step);
}

}  // namespace device::nccl
