#include "tool/collect/python/thread_ids.h"

namespace ddpdiag {
namespace {

// Of `tid` in glibc's struct pthread.
#ifdef __x86_64__
constexpr Address pthread_tid = 720;
#else
constexpr Address pthread_tid = 208;
#endif

}  // namespace

ThreadIds::ThreadIds(const Process& process, Target& target, const TargetMemory& memory)
    : memory_{memory} {
  for (const Thread& thread : process.threads) outer_[target.inner_id(thread.tid)] = thread.tid;
}

// The C library's record comes first: the kernel keeps it right through a fork.
int ThreadIds::tid_of(Address pthread, std::uint64_t native_id) const {
  const auto recorded = attempt([&] { return memory_.load<std::uint32_t>(pthread + pthread_tid); });
  for (const std::uint64_t id : {std::uint64_t{recorded.value_or(0)}, native_id}) {
    if (const auto found = outer_.find(id); found != outer_.end()) return found->second;
  }
  return 0;
}

}  // namespace ddpdiag
