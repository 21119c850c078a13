#include "inject/record/threads.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inject/record/recorder.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {

constinit thread_local ThreadState detail::thread_state;

namespace {

pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
pthread_key_t exit_key;
bool has_exit_key;

void release_slot(void*) {
  ThreadState& thread = this_thread();
  if (thread.slot == nullptr) return;
  thread.slot->communicates = false;
  store(thread.slot->tid, 0);
  thread.slot = nullptr;
}

[[gnu::cold, gnu::noinline]] ring::Thread* claim_slot(Recorder& recorder) {
  ThreadState& thread = this_thread();
  if (thread.tid == 0) thread.identify();
  pthread_once(&exit_key_once,
               [] { has_exit_key = pthread_key_create(&exit_key, release_slot) == 0; });
  for (ring::Thread& slot : recorder.file->threads) {
    if (load(slot.tid) != 0 || !replace(slot.tid, 0, thread.tid)) continue;
    if (has_exit_key) pthread_setspecific(exit_key, &slot);
    return thread.slot = &slot;
  }
  return nullptr;
}

template <typename Write>
void rewrite(ring::Thread& slot, Write write) {
  const std::uint32_t version = slot.version;
  store(slot.version, version + 1);
  std::atomic_thread_fence(std::memory_order_release);
  write();
  store(slot.version, version + 2);
}

void show(ring::Thread& slot, const ring::Wait& wait, std::uint64_t since,
          std::string_view detail) {
  rewrite(slot, [&] {
    slot.wait = wait;
    slot.wait.since = since;
    if (!detail.empty()) copy_text(slot.detail, detail);
  });
}

// A wait for one call is over when Gloo's thread has finished that, and has read the clock.
std::uint64_t end_of(Recorder& recorder, const ring::Wait& wait) {
  const std::uint64_t finished =
      wait.kind == ring::WaitKind::call && !wait.entering ? finish_time(recorder, wait.call) : 0;
  return finished != 0 ? std::max(finished, wait.since) : now();
}

}  // namespace

[[gnu::cold, gnu::noinline]] void ThreadState::identify() noexcept {
  tid = static_cast<std::int32_t>(syscall(SYS_gettid));
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  autograd = std::string_view{name}.starts_with("pt_autograd");
}

ring::Thread* thread_slot(Recorder& recorder) noexcept {
  ring::Thread* slot = this_thread().slot;
  return slot != nullptr ? slot : claim_slot(recorder);
}

void forget_thread_state() noexcept { this_thread() = ThreadState{}; }

WaitScope::WaitScope(Recorder* recorder, const ring::Wait& wait, WaitAccounting accounting,
                     std::string_view detail) noexcept
    : recorder_{recorder} {
  if (recorder == nullptr || wait.kind == ring::WaitKind::none) return;
  slot_ = thread_slot(*recorder);
  if (slot_ == nullptr) return;
  if (slot_->wait.kind != ring::WaitKind::none) outer_.emplace(slot_->wait);
  bool& is_waiting = recorder->file->pace.is_waiting;
  if (accounting != WaitAccounting::none && sets_pace(*recorder) && !load(is_waiting)) {
    accounting_ = accounting;
    store(is_waiting, true);
  }
  const auto read_time = [&] { return accounting_ == WaitAccounting::fine ? now() : rough_now(); };
  show(*slot_, wait, wait.since != 0 ? wait.since : read_time(), detail);
}

[[gnu::hot]] WaitScope::~WaitScope() {
  if (slot_ == nullptr) return;
  if (accounting_ != WaitAccounting::none && !sets_pace(*recorder_))
    accounting_ = WaitAccounting::none;
  if (accounting_ == WaitAccounting::fine)
    note_waited(*recorder_, slot_->wait, end_of(*recorder_, slot_->wait));
  if (accounting_ == WaitAccounting::rough)
    note_waited_roughly(*recorder_, rough_now() - slot_->wait.since);
  if (accounting_ != WaitAccounting::none) store(recorder_->file->pace.is_waiting, false);
  if (outer_) {
    show(*slot_, *outer_, outer_->since, {});
  } else {
    rewrite(*slot_, [&] { slot_->wait.kind = ring::WaitKind::none; });
  }
}

}  // namespace ddpdiag::inject
