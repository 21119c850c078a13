#include "nccl/link_faults.h"

#include <nccl.h>
#include <sys/socket.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "core/process.h"
#include "nccl/library.h"

namespace device::nccl {
namespace {

ncclResult_t start_send(void* link, void* buffer, size_t size, int tag, void* memory,
                        void* profiler, void** request);
ncclResult_t test_request(void* request, int* done, int* size);
ncclResult_t close_link(void* link);

struct Network {
  decltype(&start_send) real_start_send = nullptr;
  decltype(&test_request) real_test_request = nullptr;
  decltype(&close_link) real_close_link = nullptr;

  std::mutex mutex;
  std::map<const void*, LinkState> fatal_buffers;
  std::set<const void*> broken_links;
};

char endless_request;

void shut_down(const void* link) {
  int descriptor = -1;
  std::memcpy(&descriptor, static_cast<const char*>(link) + kDescriptorInSocket, sizeof descriptor);
  shutdown(descriptor, SHUT_RDWR);
}

bool gets_through(const void* link, const void* buffer) {
  auto& network = immortal<Network>();
  const std::lock_guard lock{network.mutex};
  if (const auto fatal = network.fatal_buffers.extract(buffer)) {
    network.broken_links.insert(link);
    if (fatal.mapped() == LinkState::closed) shut_down(link);
  }
  return !network.broken_links.contains(link);
}

ncclResult_t start_send(void* link, void* buffer, size_t size, int tag, void* memory,
                        void* profiler, void** request) {
  if (gets_through(link, buffer)) {
    return immortal<Network>().real_start_send(link, buffer, size, tag, memory, profiler, request);
  }
  *request = &endless_request;
  return ncclSuccess;
}

ncclResult_t test_request(void* request, int* done, int* size) {
  if (request != &endless_request)
    return immortal<Network>().real_test_request(request, done, size);
  *done = 0;
  return ncclSuccess;
}

// A later communicator may get the same addresses.
ncclResult_t close_link(void* link) {
  auto& network = immortal<Network>();
  const std::lock_guard lock{network.mutex};
  if (network.broken_links.erase(link) != 0) network.fatal_buffers.clear();
  return network.real_close_link(link);
}

}  // namespace

void install_link_faults() {
  auto& network = immortal<Network>();
  network.real_start_send = replace_pointer(kSocketSend, start_send);
  network.real_test_request = replace_pointer(kSocketTest, test_request);
  network.real_close_link = replace_pointer(kSocketCloseSend, close_link);
}

void break_link_at(const void* buffer, LinkState state) {
  auto& network = immortal<Network>();
  const std::lock_guard lock{network.mutex};
  network.fatal_buffers[buffer] = state;
}

}  // namespace device::nccl
