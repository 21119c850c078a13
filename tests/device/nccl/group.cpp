#include "nccl/group.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "core/event.h"

namespace device::nccl {
namespace {

ncclResult_t run_job(const std::function<void()>& job) {
  return outcome_of([&] {
    try {
      job();
    } catch (const Interrupted&) {
      throw Failure{ncclInternalError, "the communicator was aborted"};
    }
  });
}

// A lone job runs on the calling thread.
ncclResult_t run_side_by_side(const std::vector<std::function<void()>>& jobs) {
  if (jobs.empty()) return ncclSuccess;
  std::vector<std::future<ncclResult_t>> others;
  for (size_t i = 1; i < jobs.size(); ++i) {
    others.push_back(std::async(std::launch::async, run_job, jobs[i]));
  }
  ncclResult_t result = run_job(jobs.front());
  for (auto& other : others) {
    if (const ncclResult_t theirs = other.get(); result == ncclSuccess) result = theirs;
  }
  return result;
}

void order(Stream& earlier, Stream& later) {
  Event event;
  event.record(earlier);
  event.make_wait(later);
}

template <typename T>
void add_once(std::vector<T>& list, const T& entry) {
  if (std::find(list.begin(), list.end(), entry) == list.end()) list.push_back(entry);
}

}  // namespace

Group& Group::of_this_thread() {
  // Not destroyed with its thread: destructors of static objects still call NCCL after that.
  thread_local auto* const group = new Group;
  return *group;
}

void Group::involve(const std::shared_ptr<Communicator>& comm) {
  expect(pending_.blocking.value_or(comm->blocking()) == comm->blocking(), ncclInvalidArgument,
         "blocking and non-blocking communicators are in the same group");
  pending_.blocking = comm->blocking();
  add_once(pending_.comms, comm);
}

void Group::add_operation(const std::shared_ptr<Communicator>& comm, const Operation& operation,
                          const std::shared_ptr<Stream>& stream) {
  involve(comm);
  auto& kernels = pending_.kernels;
  auto kernel = std::find_if(kernels.begin(), kernels.end(),
                             [&](const Kernel& candidate) { return candidate.comm == comm; });
  if (kernel == kernels.end()) kernel = kernels.insert(kernel, {comm, {}, {stream}});
  expect(stream->capture() == kernel->streams.front()->capture(), ncclInvalidUsage,
         "the streams of a group must be all uncaptured or all captured by one graph");
  kernel->operations.push_back(operation);
  add_once(kernel->streams, stream);
}

void Group::add_job(const std::shared_ptr<Communicator>& comm, std::function<void()> job) {
  involve(comm);
  pending_.jobs.push_back(std::move(job));
}

void Group::add_blocking_job(std::function<void()> job) {
  pending_.blocking = true;
  pending_.jobs.push_back(std::move(job));
}

// The kernel waits for all of its streams, and holds all of them up.
void Group::launch(const Kernel& kernel) {
  Stream& first = *kernel.streams.front();
  const auto others = std::span{kernel.streams}.subspan(1);
  for (const auto& other : others) order(*other, first);
  kernel.comm->launch(first, kernel.operations);
  for (const auto& other : others) order(first, *other);
}

ncclResult_t Group::run(const Work& work) {
  if (const ncclResult_t result = run_side_by_side(work.jobs); result != ncclSuccess) return result;
  return outcome_of([&] {
    for (const Kernel& kernel : work.kernels) launch(kernel);
  });
}

ncclResult_t Group::end() {
  if (depth_ == 0) {
    set_last_reason("ncclGroupEnd: not in a group call");
    return ncclInvalidUsage;
  }
  if (--depth_ > 0) return ncclSuccess;
  Work work = std::exchange(pending_, {});
  if (work.error != ncclSuccess) {
    for (const auto& comm : work.comms) {
      if (!comm->blocking()) comm->set_state(work.error);
    }
    return work.error;
  }
  if (work.blocking.value_or(true)) return run(work);

  for (const auto& comm : work.comms) comm->begin_background_work();
  std::thread{[work = std::move(work)] {
    const ncclResult_t result = run(work);
    for (const auto& comm : work.comms) comm->end_background_work(result);
  }}.detach();
  return ncclInProgress;
}

}  // namespace device::nccl
