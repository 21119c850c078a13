#include "nccl/collectives.h"

#include <algorithm>
#include <cstring>

#include "nccl/arithmetic.h"
#include "nccl/library.h"

namespace device::nccl {
namespace {

// The elements that one channel handles. The first and last channels differ from those between.
struct Share {
  size_t total;  // of all channels
  size_t start;
  size_t count;
  size_t chunk;
};

Share share_of(const ncclDevWorkColl& work, unsigned channel, size_t element_size) {
  constexpr size_t kGrainBytes = 512;
  const size_t grain = kGrainBytes / element_size;
  const auto& sizes = work.cbd;
  const auto start_of = [&](size_t later_channel) {
    return sizes.countLo + (later_channel - work.channelLo - 1) * sizes.countMid;
  };
  const size_t total = start_of(work.channelHi) + sizes.countHi;
  if (channel == work.channelLo) return {total, 0, sizes.countLo, sizes.chunkGrainsLo * grain};
  if (channel == work.channelHi) {
    return {total, start_of(channel), sizes.countHi, sizes.chunkGrainsHi * grain};
  }
  return {total, start_of(channel), sizes.countMid, sizes.chunkGrainsMid * grain};
}

// What one rank does with one chunk. The places are counted in elements.
struct Hop {
  size_t count = 0;
  bool receives = false;
  bool sends = false;
  std::optional<size_t> input;
  std::optional<size_t> output;
};

std::optional<size_t> only_if(bool condition, size_t place) {
  return condition ? std::optional{place} : std::nullopt;
}

// This rank's place between its two neighbours, for the length of one collective.
class Ring {
 public:
  Ring(const Channel& channel, const ncclDevWorkColl& work, Reduction reduction, Pace pace)
      : size{static_cast<size_t>(channel.comm.nRanks)},
        element_size{reduction.element_size()},
        share{share_of(work, channel.number, element_size)},
        channel_{channel},
        work_{work},
        reduction_{reduction},
        pace_{pace},
        previous_{channel, channel.state().ring.prev, Purpose::collective, pace},
        next_{channel, channel.state().ring.next, Purpose::collective, pace} {}

  [[nodiscard]] size_t position() const { return static_cast<size_t>(channel_.state().ring.index); }

  [[nodiscard]] size_t rank_behind(size_t hops) const {
    return static_cast<size_t>(channel_.state().ring.userRanks[(size - hops % size) % size]);
  }

  [[nodiscard]] size_t hops_from_root() const {
    size_t hops = 0;
    while (rank_behind(hops) != work_.root) ++hops;
    return hops;
  }

  template <typename Body>
  void each_chunk(Body body) const {
    for (size_t done = 0; done < share.count; done += share.chunk) {
      body(share.start + done, std::min(share.chunk, share.count - done));
    }
  }

  // Empty slices take their steps too: the proxy and the peer count on them.
  void pass(const Hop& hop) {
    const size_t step_bytes =
        static_cast<size_t>(channel_.comm.buffSizes[kSimpleProtocol]) / kSteps;
    const size_t least = step_bytes / element_size * pace_.steps_per_slice / 32;
    const size_t slice =
        std::max(round_up(divide_up(hop.count, pace_.slices_per_chunk), 16), least);
    for (size_t index = 0; index < pace_.slices_per_chunk; ++index) {
      const size_t start = std::min(index * slice, hop.count);
      pass_slice(hop, start, std::min(slice, hop.count - start));
    }
  }

  const size_t size;
  const size_t element_size;
  const Share share;

 private:
  void pass_slice(const Hop& hop, size_t start, size_t count) {
    const auto address = [&](void* buffer, std::optional<size_t> place) {
      return place ? static_cast<char*>(buffer) + (*place + start) * element_size : nullptr;
    };
    const char* own = address(work_.sendbuff, hop.input);
    char* kept = address(work_.recvbuff, hop.output);
    const char* received = hop.receives ? previous_.await_slice() : nullptr;
    char* sent = hop.sends ? next_.await_room() : nullptr;
    const size_t bytes = count * element_size;

    const bool aborted = (hop.receives && received == nullptr) || (hop.sends && sent == nullptr);
    if (char* result = hop.sends ? sent : kept; result != nullptr && !aborted) {
      if (own != nullptr) {
        reduction_.apply(result, own, received, count, /*last=*/kept != nullptr);
      } else if (received != nullptr) {
        std::memcpy(result, received, bytes);
      }
      if (hop.sends && kept != nullptr) std::memcpy(kept, result, bytes);
    }
    if (hop.receives) previous_.release_slice();
    if (hop.sends) next_.send_slice(bytes);
  }

  const Channel& channel_;
  const ncclDevWorkColl& work_;
  const Reduction reduction_;
  const Pace pace_;
  Receiver previous_;
  Sender next_;
};

void broadcast(Ring& ring) {
  const size_t hops = ring.hops_from_root();
  ring.each_chunk([&](size_t at, size_t count) {
    ring.pass({count, hops != 0, hops != ring.size - 1, only_if(hops == 0, at), at});
  });
}

// The sum starts just after the root, and ends there.
void reduce_to_root(Ring& ring) {
  const size_t hops = ring.hops_from_root();
  ring.each_chunk([&](size_t at, size_t count) {
    ring.pass({count, hops != 1, hops != 0, at, only_if(hops == 0, at)});
  });
}

void all_gather(Ring& ring) {
  ring.each_chunk([&](size_t at, size_t count) {
    for (size_t hop = 0; hop < ring.size; ++hop) {
      const size_t place = ring.rank_behind(hop) * ring.share.total + at;
      ring.pass({count, hop != 0, hop != ring.size - 1, only_if(hop == 0, at), place});
    }
  });
}

void reduce_scatter(Ring& ring) {
  ring.each_chunk([&](size_t at, size_t count) {
    for (size_t hop = 1; hop <= ring.size; ++hop) {
      const size_t place = ring.rank_behind(hop) * ring.share.total + at;
      ring.pass({count, hop != 1, hop != ring.size, place, only_if(hop == ring.size, at)});
    }
  });
}

// Each round has one chunk for each rank. A chunk goes round once to be reduced, and once more to
// be handed out.
void all_reduce(Ring& ring) {
  const Share& share = ring.share;
  const size_t last_hop = 2 * ring.size - 1;
  for (size_t done = 0; done < share.count; done += ring.size * share.chunk) {
    const size_t left = share.count - done;
    const size_t chunk =
        std::min(share.chunk, round_up(divide_up(left, ring.size), 16 / ring.element_size));
    for (size_t hop = 1; hop <= last_hop; ++hop) {
      const size_t start =
          std::min((ring.position() + 2 * ring.size - hop) % ring.size * chunk, left);
      const size_t at = share.start + done + start;
      ring.pass({std::min(chunk, left - start), hop != 1, hop != last_hop,
                 only_if(hop <= ring.size, at), only_if(hop >= ring.size, at)});
    }
  }
}

Reduction reduction_of(const RingKernel& kernel, const ncclDevWorkColl& work) {
  Reduction reduction{kernel.op, static_cast<ncclDataType_t>(kernel.type), work.redOpArg};
  if (work.redOpArgIsPtr != 0) {
    std::memcpy(&reduction.argument, reinterpret_cast<const void*>(work.redOpArg),
                reduction.element_size());
  }
  return reduction;
}

}  // namespace

void run_collective(const Channel& channel, unsigned kernel_id, const ncclDevWorkColl& work) {
  const auto* kernel = std::find_if(std::begin(kRingKernels), std::end(kRingKernels),
                                    [&](const RingKernel& known) { return known.id == kernel_id; });
  if (kernel == std::end(kRingKernels)) {
    give_up("only NCCL_ALGO=Ring with NCCL_PROTO=Simple is simulated");
  }
  if (work.regUsed != 0 || work.netRegUsed != 0) give_up("registered buffers are not simulated");
  const auto run = [&](void (*collective)(Ring&), Pace pace) {
    Ring ring{channel, work, reduction_of(*kernel, work), pace};
    ncclProgressCountersBlock* counters = channel.comm.progressCounters;
    if (counters != nullptr) counters->collOpActive[channel.number] = 1U << kernel->collective;
    collective(ring);
    if (counters == nullptr) return;
    counters->collOpActive[channel.number] = 0;
    if (channel.number == work.channelLo) ++counters->completedWorkCount[kernel->collective];
  };
  constexpr Pace kSliced{.slices_per_chunk = 2, .steps_per_slice = 2};
  switch (kernel->collective) {
    case ncclFuncBroadcast:
      return run(broadcast, kStepByStep);
    case ncclFuncReduce:
      return run(reduce_to_root, kStepByStep);
    case ncclFuncAllGather:
      return run(all_gather, kSliced);
    case ncclFuncReduceScatter:
      return run(reduce_scatter, kSliced);
    case ncclFuncAllReduce:
      return run(all_reduce, kSliced);
    default:
      give_up("only NCCL's five classic collectives are simulated");
  }
}

}  // namespace device::nccl
