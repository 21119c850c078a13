#include "inject/record/lifecycle.h"

#include <unistd.h>

#include <csignal>

#include "inject/record/recorder.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

std::atomic<std::uint32_t> live;
std::uint32_t live_in_parent;
std::atomic<int> chosen_device{-1};

// Null in a child that was made without fork(), and so ran no fork handler.
Recorder* own_recorder() {
  Recorder* running = recorder();
  return running != nullptr && running->header().pid == getpid() ? running : nullptr;
}

void note_first(Recorder& recorder, ring::Incident& incident, std::string_view function, int code,
                std::string_view message, const void* caller) {
  if (!replace(incident.time, 0, now())) return;
  copy_text(incident.function, function);
  copy_text(incident.message, message);
  incident.code = code;
  incident.site = current_site(recorder, caller);
}

}  // namespace

void note_live(ring::Live library) noexcept {
  if ((live.load(std::memory_order_relaxed) & library) == 0) live |= library;
}

[[gnu::cold, gnu::noinline]] void note_device_chosen(int device) noexcept {
  note_live(ring::cuda_live);
  this_thread().has_device = true;
  this_thread().device = device;
  if (chosen_device.load(std::memory_order_relaxed) == device) return;
  chosen_device = device;
  if (Recorder* running = recorder()) store(running->header().cuda_device, device);
}

int process_device() noexcept { return chosen_device; }

bool was_live_in_parent(ring::Live library) noexcept { return (live_in_parent & library) != 0; }

void note_fork(Recorder& recorder, pid_t child, ring::Site site) noexcept {
  const std::uint32_t index = add(recorder.header().fork_count, 1) - 1;
  recorder.file->forks[index % ring::fork_capacity] = {child, site, live};
}

void note_forked() noexcept { live_in_parent |= live.exchange(0); }

void note_inherited_use(std::string_view function, std::string_view library,
                        const void* caller) noexcept {
  if (Recorder* own = start_recorder()) {
    note_first(*own, own->header().inherited_use, function, 0, library, caller);
  }
}

[[gnu::cold, gnu::noinline]] void note_device_error(Recorder& recorder, const DeviceError& error,
                                                    const void* caller) noexcept {
  if (load(recorder.has_lasting_error) || !replace(recorder.is_noting_error, false, true)) return;
  store(recorder.has_lasting_error, error.is_lasting);
  ring::Incident& kept = recorder.header().device_error;
  store(kept.time, 0);
  note_first(recorder, kept, error.function, error.code, error.message, caller);
  store(recorder.is_noting_error, false);
}

void note_stderr(std::string_view text) noexcept {
  Recorder* running = own_recorder();
  if (running == nullptr) return;
  if (text.size() > ring::stderr_capacity) text.remove_prefix(text.size() - ring::stderr_capacity);
  const std::uint64_t start = add(running->header().stderr_size, text.size()) - text.size();
  const std::size_t offset = start % ring::stderr_capacity;
  const std::size_t head = std::min(text.size(), ring::stderr_capacity - offset);
  std::copy_n(text.data(), head, running->file->stderr_tail + offset);
  std::copy(text.begin() + head, text.end(), running->file->stderr_tail);
}

bool has_alarm_handler() noexcept {
  struct sigaction action {};
  sigaction(SIGALRM, nullptr, &action);
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void note_alarm_handler() noexcept {
  Recorder* running = own_recorder();
  if (running == nullptr) return;
  if (has_alarm_handler()) return running->flag(ring::handles_alarm);
  std::atomic_ref{running->header().flags}.fetch_and(~ring::handles_alarm);
}

void note_exit(int status) noexcept {
  Recorder* running = own_recorder();
  if (running == nullptr) return;
  running->header().exited.value = status & 0xff;
  replace(running->header().exited.time, 0, now());
}

void note_exec(bool replaced) noexcept {
  Recorder* running = own_recorder();
  if (running == nullptr) return;
  if (replaced) return running->flag(ring::replaced_by_exec);
  std::atomic_ref{running->header().flags}.fetch_and(~ring::replaced_by_exec);
}

}  // namespace ddpdiag::inject
