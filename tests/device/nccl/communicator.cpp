#include "nccl/communicator.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <string>

#include "core/graph.h"
#include "nccl/failure.h"

namespace device::nccl {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Communicator>> by_handle;
};

// The same on every rank that derives a child from the same parent in the same way.
uint64_t derive_id(uint64_t parent, const std::string& lineage) {
  return std::hash<std::string>{}(std::to_string(parent) + lineage);
}

// Tells GPUs apart. NCCL_HOSTID lets one machine pose as several, as it does with NCCL.
Bytes location_of(int device) {
  const std::string text =
      std::string{environment("NCCL_HOSTID")} + "/" + std::to_string(physical_device(device));
  return {text.begin(), text.end()};
}

}  // namespace

std::shared_ptr<Communicator> Communicator::create(int device, bool blocking) {
  create_context(device);
  auto comm = std::make_shared<Communicator>(device, blocking);
  auto& registry = immortal<Registry>();
  const std::lock_guard lock{registry.mutex};
  return registry.by_handle[comm.get()] = comm;
}

std::shared_ptr<Communicator> Communicator::from_handle(ncclComm_t handle) {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock{registry.mutex};
  const auto found = registry.by_handle.find(handle);
  expect(found != registry.by_handle.end(), ncclInvalidArgument,
         "the communicator is null or has been destroyed");
  return found->second;
}

void Communicator::forget() {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock{registry.mutex};
  registry.by_handle.erase(this);
}

void Communicator::join(uint64_t id, int rank, int size) {
  id_ = id;
  rank_ = rank;
  size_ = size;
  const auto locations = links_.connect(id, rank, size, location_of(device_));
  expect(std::set<Bytes>{locations.begin(), locations.end()}.size() == locations.size(),
         ncclInvalidUsage, "Duplicate GPU detected: two ranks are on the same device");
}

void Communicator::adopt(const std::shared_ptr<Communicator>& child) {
  const std::lock_guard lock{mutex_};
  joining_child_ = child;
}

void Communicator::split(int color, int key, const std::shared_ptr<Communicator>& child) {
  const std::string lineage = " split " + std::to_string(++splits_) + " " + std::to_string(color);
  adopt(child);
  std::array<int, 2> choice{color, key};
  for (int peer = 0; peer < size_; ++peer) {
    links_.send(peer, Channel::split, {reinterpret_cast<char*>(choice.data()), sizeof choice});
  }
  std::set<std::pair<int, int>> members;  // by key, then by rank in the parent
  for (int peer = 0; peer < size_; ++peer) {
    std::memcpy(choice.data(), links_.receive(peer, Channel::split).data(), sizeof choice);
    if (choice[0] == color) members.emplace(choice[1], peer);
  }
  if (!child) return;
  const auto rank = std::distance(members.begin(), members.find({key, rank_}));
  child->join(derive_id(id_, lineage), static_cast<int>(rank), static_cast<int>(members.size()));
  adopt(nullptr);
}

void Communicator::shrink(const std::vector<int>& excluded,
                          const std::shared_ptr<Communicator>& child) {
  // Counted for each set of ranks, because the excluded ones do not make the call.
  std::string lineage = " shrink " + std::to_string(++shrinks_[excluded]);
  for (const int rank : excluded) lineage += " " + std::to_string(rank);
  const auto below = std::lower_bound(excluded.begin(), excluded.end(), rank_) - excluded.begin();
  adopt(child);
  child->join(derive_id(id_, lineage), rank_ - static_cast<int>(below),
              size_ - static_cast<int>(excluded.size()));
  adopt(nullptr);
}

void Communicator::launch(Stream& stream, std::vector<Operation> operations) {
  issue(stream, [self = shared_from_this(), operations = std::move(operations),
                 reference = stream.capture() ? graph_reference() : nullptr](Stream& target) {
    self->enqueue(target, operations);
  });
}

// A communicator's kernels run in the order of their launches, whatever their streams.
void Communicator::enqueue(Stream& stream, const std::vector<Operation>& operations) {
  std::unique_lock lock{mutex_};
  const Fault fault = fault_for(operations, rank_, size_, launches_++);
  const Marker previous = last_kernel_;
  lock.unlock();  // the launch queue may be full, and an abort must still get through
  Marker kernel = stream.enqueue(
      [self = shared_from_this(), operations, fault] { self->run(operations, fault); }, {previous});
  lock.lock();
  last_kernel_ = std::move(kernel);
}

void Communicator::run(const std::vector<Operation>& operations, Fault fault) {
  try {
    if (fault == Fault::remote_error) {
      set_last_reason("the connection to a peer was lost");
      lost_peer_ = true;
    }
    if (fault != Fault::none) links_.hang();
    exchange(links_, rank_, size_, operations);
  } catch (const Interrupted&) {
    return;  // an aborted kernel ends like any other, and its stream goes on
  }
}

std::shared_ptr<void> Communicator::graph_reference() {
  const std::lock_guard lock{mutex_};
  ++graphs_;
  return {nullptr, [self = shared_from_this()](void*) {
            const std::lock_guard release_lock{self->mutex_};
            --self->graphs_;
            self->changed_.notify_all();
          }};
}

void Communicator::interrupt() {
  links_.interrupt();
  const std::lock_guard lock{mutex_};
  if (const auto child = joining_child_.lock()) child->links_.interrupt();
}

void Communicator::wait_for_kernels() {
  std::unique_lock lock{mutex_};
  const Marker last = last_kernel_;
  lock.unlock();
  last.wait();
}

void Communicator::wait_for_graphs() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return graphs_ == 0; });
}

void Communicator::begin_background_work() {
  const std::lock_guard lock{mutex_};
  ++background_work_;
  state_ = ncclInProgress;
}

void Communicator::end_background_work(ncclResult_t result) {
  const std::lock_guard lock{mutex_};
  --background_work_;
  state_ = result;
  changed_.notify_all();
}

void Communicator::wait_for_background_work() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return background_work_ == 0; });
}

ncclResult_t Communicator::state() const {
  const ncclResult_t state = state_;
  return state == ncclSuccess && lost_peer_ ? ncclRemoteError : state;
}

void Communicator::ensure_ready() const {
  const ncclResult_t now = state();
  expect(now != ncclInProgress, ncclInvalidArgument,
         "the communicator was used while its previous operation was in progress");
  expect(now == ncclSuccess, now, "the communicator has an asynchronous error");
}

}  // namespace device::nccl
