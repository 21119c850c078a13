// NCCL's functions that make, query and end communicators.
#include <algorithm>
#include <cstring>
#include <random>

#include "nccl/group.h"

using namespace device;
using namespace device::nccl;

namespace {

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>{}(source);
}

uint64_t number_in(const ncclUniqueId& id) {
  uint64_t number = 0;
  std::memcpy(&number, id.internal, sizeof number);
  return number;
}

// NCCL_COMM_BLOCKING overrides the configuration.
bool is_blocking(const ncclConfig_t* config) {
  const int wanted = config != nullptr ? config->blocking : NCCL_CONFIG_UNDEF_INT;
  expect(config == nullptr || config->magic == NCCL_API_MAGIC, ncclInvalidArgument,
         "the configuration was not made with NCCL_CONFIG_INITIALIZER");
  expect(wanted == 0 || wanted == 1 || wanted == NCCL_CONFIG_UNDEF_INT, ncclInvalidArgument,
         "invalid blocking attribute");
  const std::string_view forced = environment("NCCL_COMM_BLOCKING");
  return forced == "0" || forced == "1" ? forced == "1" : wanted != 0;
}

// The handle is set before any waiting, so that another thread can abort a stuck initialization.
void add_init(Group& group, ncclComm_t* handle, uint64_t id, int rank, int size, int device,
              const ncclConfig_t* config) {
  required(handle) = nullptr;
  expect(size >= 1 && rank >= 0 && rank < size, ncclInvalidArgument, "invalid rank requested");
  const auto comm = Communicator::create(device, is_blocking(config));
  *handle = comm.get();
  group.add_job(comm, [=] { comm->join(id, rank, size); });
}

std::shared_ptr<Communicator> ready(ncclComm_t handle) {
  auto comm = Communicator::from_handle(handle);
  comm->ensure_ready();
  return comm;
}

std::shared_ptr<Communicator> child_of(const Communicator& parent, const ncclConfig_t* config) {
  return Communicator::create(parent.device(),
                              config != nullptr ? is_blocking(config) : parent.blocking());
}

// Unlike a first communicator's, a child's handle stays null until the child is complete.
void publish(ncclComm_t* handle, Communicator* child) {
  std::atomic_ref<ncclComm_t>{*handle}.store(child);
}

// Split and shrink return success when they have only started. The parent's state tells the rest.
ncclResult_t started(ncclResult_t result) {
  return result == ncclInProgress ? ncclSuccess : result;
}

std::vector<int> sorted_exclusions(const int* ranks, int count, const Communicator& comm) {
  expect(ranks != nullptr && count > 0, ncclInvalidArgument, "no rank is excluded");
  std::vector<int> excluded(ranks, ranks + count);
  std::sort(excluded.begin(), excluded.end());
  expect(!std::binary_search(excluded.begin(), excluded.end(), comm.rank()), ncclInvalidArgument,
         "an excluded rank must not call ncclCommShrink");
  return excluded;
}

void drain(Communicator& comm) {
  comm.wait_for_kernels();
  comm.wait_for_graphs();
}

void add_reclaim(Group& group, const std::shared_ptr<Communicator>& comm) {
  group.add_blocking_job([comm] {
    comm->wait_for_background_work();
    drain(*comm);
    comm->forget();
  });
}

}  // namespace

// Needs no device, so a launcher may call it and then fork the ranks.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return host_call([&] {
    const uint64_t number = random_id();
    required(id) = {};
    std::memcpy(id->internal, &number, sizeof number);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return grouped_call([&](Group& group) {
    add_init(group, comm, number_in(id), rank, size, current_device(), nullptr);
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return grouped_call([&](Group& group) {
    add_init(group, comm, number_in(id), rank, size, current_device(), config);
  });
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  return grouped_call([&](Group& group) {
    expect(id_count > 0 && id_count <= size, ncclInvalidArgument, "invalid number of ids");
    add_init(group, comm, number_in(required(ids)), rank, size, current_device(), config);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  return grouped_call([&](Group& group) {
    expect(comms != nullptr && size >= 0, ncclInvalidArgument, "invalid device count");
    const uint64_t id = random_id();
    for (int rank = 0; rank < size; ++rank) {
      const int device = devices != nullptr ? devices[rank] : rank;
      add_init(group, &comms[rank], id, rank, size, device, nullptr);
    }
  });
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* result,
                           ncclConfig_t* config) {
  return started(grouped_call([&](Group& group) {
    const auto parent = ready(handle);
    required(result) = nullptr;
    const auto child = color != NCCL_SPLIT_NOCOLOR ? child_of(*parent, config) : nullptr;
    group.add_job(parent, [=] {
      parent->split(color, key, child);
      if (child) publish(result, child.get());
    });
  }));
}

ncclResult_t ncclCommShrink(ncclComm_t handle, int* ranks, int count, ncclComm_t* result,
                            ncclConfig_t* config, int flags) {
  return started(grouped_call([&](Group& group) {
    const auto parent = Communicator::from_handle(handle);
    if ((flags & NCCL_SHRINK_ABORT) != 0) {
      parent->interrupt();
      parent->wait_for_kernels();
      parent->resume();
    }
    const auto excluded = sorted_exclusions(ranks, count, *parent);
    parent->ensure_ready();
    required(result) = nullptr;
    group.add_job(parent, [=, child = child_of(*parent, config)] {
      parent->shrink(excluded, child);
      publish(result, child.get());
    });
  }));
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return grouped_call([&](Group& group) {
    if (handle == nullptr) return;
    const auto comm = ready(handle);
    expect(!comm->finalized.exchange(true), ncclInvalidArgument, "already finalized");
    group.add_job(comm, [comm] { drain(*comm); });
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t handle, int flags) {
  return grouped_call([&](Group& group) {
    if (handle == nullptr) return;
    const auto comm = Communicator::from_handle(handle);
    expect(flags == NCCL_REVOKE_DEFAULT, ncclInvalidArgument, "invalid flags");
    expect(!comm->finalized.exchange(true), ncclInvalidArgument, "already finalized or revoked");
    comm->revoked = true;
    comm->interrupt();
    comm->wait_for_background_work();
    group.add_job(comm, [comm] {
      comm->wait_for_kernels();
      comm->resume();
    });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return grouped_call([&](Group& group) {
    if (handle != nullptr) add_reclaim(group, ready(handle));
  });
}

// Kernels are told to quit at once; only the waiting for them is left to the end of the group.
ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return grouped_call([&](Group& group) {
    if (handle == nullptr) return;
    const auto comm = Communicator::from_handle(handle);
    comm->interrupt();
    add_reclaim(group, comm);
  });
}

// These only read host memory, so they still answer in a forked child.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return host_call([&] { required(state) = Communicator::from_handle(comm)->state(); });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return host_call([&] { required(count) = ready(comm)->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return host_call([&] { required(rank) = ready(comm)->rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return host_call([&] { required(device) = ready(comm)->device(); });
}

// Registration is an optimization, so there is nothing to do but hand out a handle.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t /*size*/, void** handle) {
  return device_call([&] {
    ready(comm);
    required(handle) = buffer;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return device_call([&] { Communicator::from_handle(comm); });
}
