#include "nccl/launch.h"

#include <atomic>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "core/graph.h"
#include "driver/api.h"
#include "nccl/collectives.h"
#include "nccl/library.h"
#include "nccl/transfers.h"

namespace device::nccl {
namespace {

// A copy of a launch's arguments: a header, the batches, and the works if they fit.
class Arguments {
 public:
  Arguments(const char* bytes, size_t size) : bytes_(bytes, bytes + size) {}

  [[nodiscard]] ncclDevKernelArgs header() const { return read<ncclDevKernelArgs>(bytes_.data()); }

  [[nodiscard]] ncclDevWorkBatch batch(size_t index) const {
    return read<ncclDevWorkBatch>(
        &bytes_.at(sizeof(ncclDevKernelArgs) + index * sizeof(ncclDevWorkBatch)));
  }

  template <typename Work>
  void append_works(const ncclDevWorkBatch& batch, std::vector<Work>& works) const {
    for (size_t bit = 0; bit < 64; ++bit) {
      if ((batch.offsetBitset >> bit & 1) == 0) continue;
      Work& work = works.emplace_back();
      auto* bytes = reinterpret_cast<char*>(&work);
      for (size_t i = 0; i < sizeof work; ++i) {
        bytes[i] = work_byte(batch.offsetBase + bit * sizeof work + i);
      }
    }
  }

 private:
  template <typename T>
  static T read(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  // Works that do not fit are in a circular buffer, and one may straddle its end.
  [[nodiscard]] char work_byte(size_t offset) const {
    const ncclDevKernelArgs where = header();
    if (where.workStorageType == ncclDevWorkStorageTypeArgs) return bytes_.at(offset);
    return static_cast<const char*>(where.workBuf)[offset & where.workMask];
  }

  std::vector<char> bytes_;
};

void run_together(const std::vector<Task>& tasks) {
  if (tasks.empty()) return;
  const std::vector<std::jthread> others(tasks.begin() + 1, tasks.end());
  tasks.front()();
}

void run_channel(const Channel& channel, const Arguments& arguments, size_t first_batch) {
  std::vector<ncclDevWorkP2p> transfers;
  for (size_t index = first_batch;;) {
    const ncclDevWorkBatch batch = arguments.batch(index);
    if (batch.workType == ncclDevWorkTypeColl) {
      std::vector<ncclDevWorkColl> works;
      arguments.append_works(batch, works);
      for (const ncclDevWorkColl& work : works) run_collective(channel, batch.funcId, work);
    } else if (batch.workType == ncclDevWorkTypeP2p) {
      arguments.append_works(batch, transfers);
      if (batch.nextExtends == 0)
        run_together(transfer_tasks(channel, std::exchange(transfers, {})));
    } else {
      give_up("registered buffers and NCCL_ALLGATHERV_ENABLE=1 are not simulated");
    }
    if (batch.nextJump == 0 || std::atomic_ref{*channel.comm.abortFlag}.load() != 0) return;
    index += batch.nextJump;
  }
}

// The count lives in a field that only kernels use, so it starts at zero in each communicator.
uint64_t count_launch(ncclKernelComm& comm) { return comm.channels[0].workCounter++; }

// The n-th channel of the mask starts at the n-th batch.
void run_kernel(const Arguments& arguments, std::optional<FaultSetting> fault) {
  const ncclDevKernelArgs header = arguments.header();
  const uint64_t earlier = count_launch(*header.comm);
  if (fault && earlier < fault->after) fault.reset();
  std::vector<Task> channels;
  for (unsigned number = 0; number < 64; ++number) {
    if ((header.channelMask >> number & 1) == 0) continue;
    channels.emplace_back([&, number, first_batch = channels.size()] {
      run_channel({*header.comm, number, fault}, arguments, first_batch);
    });
  }
  run_together(channels);
}

std::optional<FaultSetting> fault_now() {
  const std::string_view text = environment(kFaultVariable);
  if (text.empty()) return std::nullopt;
  const auto fault = parse_fault(text);
  if (!fault) give_up(kFaultUsage);
  return fault;
}

}  // namespace

CUresult launch_kernel(const CUlaunchConfig* config, CUfunction /*kernel*/, void** /*parameters*/,
                       void** extra) {
  const auto launch = [&] {
    // `extra` is a list of keys and values: the arguments' address, then that of their size.
    const auto arguments = std::make_shared<const Arguments>(static_cast<const char*>(extra[1]),
                                                             *static_cast<const size_t*>(extra[3]));
    issue(*Stream::from_handle(config->hStream), [arguments](Stream& stream) {
      stream.enqueue([arguments, fault = fault_now()] { run_kernel(*arguments, fault); });
    });
  };
  return driver_call(launch, "cuLaunchKernelEx");
}

}  // namespace device::nccl
