// One rank's side of a communicator: how it is made, how it runs work, and how it ends.
#pragma once

#include <nccl.h>

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "core/stream.h"
#include "nccl/fault.h"
#include "nccl/links.h"
#include "nccl/operation.h"

// A handle is the address of its Communicator.
struct ncclComm {};

namespace device::nccl {

class Communicator : public ncclComm, public std::enable_shared_from_this<Communicator> {
 public:
  // A communicator with a valid handle, which has yet to join its peers.
  static std::shared_ptr<Communicator> create(int device, bool blocking);
  static std::shared_ptr<Communicator> from_handle(ncclComm_t handle);
  // The handle stops being valid.
  void forget();

  Communicator(int device, bool blocking) : device_{device}, blocking_{blocking} {}

  // These wait for the other ranks. A split with NCCL_SPLIT_NOCOLOR has no child.
  void join(uint64_t id, int rank, int size);
  void split(int color, int key, const std::shared_ptr<Communicator>& child);
  void shrink(const std::vector<int>& excluded, const std::shared_ptr<Communicator>& child);

  // Puts one kernel on the stream, or in the graph that it is capturing.
  void launch(Stream& stream, std::vector<Operation> operations);

  // Makes kernels and waits for peers give up, now and until resume().
  void interrupt();
  void resume() { links_.resume(); }
  void wait_for_kernels();
  void wait_for_graphs();

  // A non-blocking communicator is "in progress" while a group's work runs in the background.
  void begin_background_work();
  void end_background_work(ncclResult_t result);
  void wait_for_background_work();

  [[nodiscard]] ncclResult_t state() const;
  void set_state(ncclResult_t state) { state_ = state; }
  // Fails while the communicator is in progress or has an error.
  void ensure_ready() const;

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] bool blocking() const { return blocking_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  std::atomic<bool> finalized{false};
  std::atomic<bool> revoked{false};

 private:
  void adopt(const std::shared_ptr<Communicator>& child);
  void enqueue(Stream& stream, const std::vector<Operation>& operations);
  void run(const std::vector<Operation>& operations, Fault fault);
  std::shared_ptr<void> graph_reference();

  const int device_;
  const bool blocking_;
  uint64_t id_ = 0;
  int rank_ = 0;
  int size_ = 0;
  Links links_;
  std::atomic<ncclResult_t> state_{ncclSuccess};
  std::atomic<bool> lost_peer_{false};
  uint64_t splits_ = 0;
  std::map<std::vector<int>, uint64_t> shrinks_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t launches_ = 0;
  Marker last_kernel_;
  std::weak_ptr<Communicator> joining_child_;
  int graphs_ = 0;
  int background_work_ = 0;
};

}  // namespace device::nccl
