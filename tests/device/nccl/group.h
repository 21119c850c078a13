// NCCL's groups. Each thread has its own, they nest, and nothing starts before the outermost end.
// A call outside a group is a group of one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "nccl/communicator.h"
#include "nccl/failure.h"

namespace device::nccl {

class Group {
 public:
  static Group& of_this_thread();

  void start() { ++depth_; }
  // ncclInProgress if the work is for non-blocking communicators and goes on in the background.
  ncclResult_t end();
  // The outermost end will return this error and start nothing.
  void fail(ncclResult_t error) { pending_.error = error; }

  void add_operation(const std::shared_ptr<Communicator>& comm, const Operation& operation,
                     const std::shared_ptr<Stream>& stream);
  // Host work that may wait for other ranks. The jobs of a group run side by side.
  void add_job(const std::shared_ptr<Communicator>& comm, std::function<void()> job);
  // A job that makes the whole group block, as destroy and abort do.
  void add_blocking_job(std::function<void()> job);

 private:
  struct Kernel {
    std::shared_ptr<Communicator> comm;
    std::vector<Operation> operations;
    std::vector<std::shared_ptr<Stream>> streams;
  };
  struct Work {
    std::vector<std::shared_ptr<Communicator>> comms;
    std::vector<std::function<void()>> jobs;
    std::vector<Kernel> kernels;
    std::optional<bool> blocking;
    ncclResult_t error = ncclSuccess;
  };

  void involve(const std::shared_ptr<Communicator>& comm);
  static void launch(const Kernel& kernel);
  static ncclResult_t run(const Work& work);

  int depth_ = 0;
  Work pending_;
};

// The body of an exported function that adds to the thread's group.
template <typename Body>
ncclResult_t grouped_call(Body body, const char* function = __builtin_FUNCTION()) {
  Group& group = Group::of_this_thread();
  group.start();
  const ncclResult_t added = device_call([&] { body(group); }, function);
  if (added != ncclSuccess) group.fail(added);
  const ncclResult_t ended = group.end();
  return added != ncclSuccess ? added : ended;
}

}  // namespace device::nccl
