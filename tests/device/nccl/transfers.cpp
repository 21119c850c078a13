#include "nccl/transfers.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "nccl/arithmetic.h"
#include "nccl/library.h"

namespace device::nccl {
namespace {

using Part = std::span<char>;

// A message is cut into whole pages for `parts` channels, from the work's first channel onwards.
std::optional<Part> part_of(const Channel& channel, const ncclDevWorkP2p& work, void* message,
                            size_t bytes, size_t parts) {
  constexpr size_t kPage = 4096;
  const size_t index = (channel.number - work.channelBase) % work.nP2pChannels;
  if (index >= parts) return std::nullopt;
  const size_t each = round_up(divide_up(bytes, parts), kPage);
  const size_t start = std::min(index * each, bytes);
  return Part{static_cast<char*>(message) + start, std::min(each, bytes - start)};
}

// An 8-bit float with five bits of exponent and three of mantissa.
size_t decode_size(uint8_t code) {
  const size_t exponent = code / 8U;
  const size_t mantissa = code % 8U;
  return exponent == 0 ? mantissa : (8 + mantissa) << (exponent - 1);
}

// An empty message is still one chunk.
template <typename Body>
void each_chunk_of(Part rest, uint8_t chunk_code, Body body) {
  do {
    const Part chunk = rest.first(std::min(decode_size(chunk_code), rest.size()));
    body(chunk);
    rest = rest.subspan(chunk.size());
  } while (!rest.empty());
}

void send_part(const Channel& channel, const ncclDevWorkP2p& work, Part part) {
  Sender sender{channel, work.sendRank, Purpose::transfer, kStepByStep};
  each_chunk_of(part, work.sendChunkSize_u32fp8, [&](Part chunk) {
    if (char* room = sender.await_room()) std::copy(chunk.begin(), chunk.end(), room);
    sender.send_slice(chunk.size());
  });
}

void receive_part(const Channel& channel, const ncclDevWorkP2p& work, Part part) {
  Receiver receiver{channel, work.recvRank, Purpose::transfer, kStepByStep};
  each_chunk_of(part, work.recvChunkSize_u32fp8, [&](Part chunk) {
    if (const char* data = receiver.await_slice()) std::copy_n(data, chunk.size(), chunk.begin());
    receiver.release_slice();
  });
}

void refuse_unsimulated(const ncclDevWorkP2p& work, bool sends, bool receives) {
  if ((sends && work.sendProtoLL != 0) || (receives && work.recvProtoLL != 0)) {
    give_up("only transfers with NCCL_P2P_LL_THRESHOLD=0 are simulated");
  }
  if ((work.sendNetReg | work.recvNetReg | work.sendIpcReg | work.recvIpcReg) != 0) {
    give_up("registered buffers are not simulated");
  }
}

}  // namespace

std::vector<Task> transfer_tasks(const Channel& channel, const std::vector<ncclDevWorkP2p>& works) {
  std::vector<Task> tasks;
  for (const ncclDevWorkP2p& work : works) {
    const auto out = part_of(channel, work, work.sendAddr, work.sendBytes, work.nSendChannels);
    const auto in = part_of(channel, work, work.recvAddr, work.recvBytes, work.nRecvChannels);
    if (out && in && work.sendRank == channel.comm.rank) {
      std::copy(out->begin(), out->end(), in->begin());
      continue;
    }
    refuse_unsimulated(work, out && !out->empty(), in && !in->empty());
    if (out) tasks.emplace_back([&channel, work, part = *out] { send_part(channel, work, part); });
    if (in) tasks.emplace_back([&channel, work, part = *in] { receive_part(channel, work, part); });
  }
  return tasks;
}

}  // namespace device::nccl
